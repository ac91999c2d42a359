package sdk_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// impatientS3 has the SDK's own retries, without their waits.
func impatientS3(endpoint string) *s3.Client {
	return s3.New(newS3(endpoint, &http.Client{Transport: &retryhttp.Guard{}}, true).Options(), func(o *s3.Options) {
		o.Retryer = awsretry.NewStandard(func(o *awsretry.StandardOptions) {
			o.Backoff = awsretry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
		})
	})
}

func TestAnErrorInsideA200DoesNotMultiply(t *testing.T) {
	server := serve(refusal(200, "SlowDown"))
	defer server.Close()
	client := impatientS3(server.URL)

	_, err := retry.Get(t.Context(), retry.Policy{MaxAttempts: 4, Clock: retrytest.NewClock()}, func(ctx context.Context) (*s3.CopyObjectOutput, error) {
		return client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: aws.String(bucket), Key: aws.String("copy"), CopySource: aws.String("a/b")})
	})

	requests, _ := server.received()
	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Equal(t, 4, requests)
}

func TestAnUploadThatWasReadIsNotSentEmpty(t *testing.T) {
	slowDown := refusal(503, "SlowDown")
	server := serve(slowDown, slowDown, slowDown, answer(200))
	defer server.Close()
	client, name := impatientS3(server.URL), filepath.Join(t.TempDir(), "report")
	require.NoError(t, os.WriteFile(name, []byte("report"), 0o600))
	file, err := os.Open(name)
	require.NoError(t, err)
	defer file.Close()

	_, err = retry.Get(t.Context(), retry.Policy{MaxAttempts: 6, Clock: retrytest.NewClock()}, func(ctx context.Context) (*s3.PutObjectOutput, error) {
		return client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(bucket), Key: aws.String("report"), Body: file})
	})

	assert.ErrorContains(t, err, "rewind")
	assert.Equal(t, []string{"report", "report", "report"}, server.receivedBodies())
}

func TestA400ForWorkThatMayGoOn(t *testing.T) {
	guard := &retryhttp.Guard{Idempotent: func(*http.Request) bool { return true }}
	server := serve(refusal(400, "TransactionInProgressException"))
	defer server.Close()

	err := retry.Policy{Budget: 2}.Do(t.Context(), retry.Keyed("order-42", dynamoSDK.connect(server.URL, &http.Client{Transport: guard})))

	requests, _ := server.received()
	assert.Equal(t, 2, requests)
	assert.ErrorIs(t, err, retry.ErrBudget)
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, "TransactionInProgressException", awsCode(err))

	once := dynamodb.NewFromConfig(awsSetUp(server.URL, &http.Client{Transport: guard}, false))
	err = retry.Policy{Budget: 2, Clock: retrytest.NewClock()}.Do(t.Context(), retry.Keyed("order-42", func(ctx context.Context, key retry.Key) error {
		_, err := once.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: putOrder, ClientRequestToken: aws.String(string(key))})
		return err
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.True(t, is[*types.TransactionInProgressException](err), "with the SDK's retries off, its type is kept: %v", err)

	for _, code := range []string{"StatementTimeoutException", "RequestTimeoutException"} {
		server := serve(refusal(400, code), answer(200))
		err := retry.Policy{}.Do(t.Context(), atMostOnce(sqsSDK.connect(server.URL, &http.Client{Transport: &retryhttp.Guard{}})))
		requests, _ := server.received()
		server.Close()

		assert.Equal(t, 1, requests, code)
		assert.ErrorIs(t, err, retry.ErrUncertain, code)
	}
}

func awsCode(err error) string {
	var coded interface{ ErrorCode() string }
	if errors.As(err, &coded) {
		return coded.ErrorCode()
	}
	return ""
}

func TestAGuardKeepsTheSDKsRedirectRules(t *testing.T) {
	for status, followed := range map[int]bool{301: false, 302: false, 303: false, 307: true, 308: true} {
		var sawToken atomic.Bool
		other := serve(func(w http.ResponseWriter, r *http.Request) {
			sawToken.Store(r.Header.Get("X-Amz-Security-Token") != "")
			respond(w, http.StatusOK)
		})
		server := serve(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "dummy", r.Header.Get("X-Amz-Security-Token"))
			http.Redirect(w, r, other.URL, status)
		})
		cfg := awsSetUp(server.URL, &http.Client{Transport: &retryhttp.Guard{}}, true)
		cfg.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy", SessionToken: "dummy"}, nil
		})
		client := s3.NewFromConfig(cfg, func(o *s3.Options) { o.UsePathStyle = true })

		_, err := retry.Get(t.Context(), retry.Policy{}, func(ctx context.Context) (*s3.DeleteObjectOutput, error) {
			return client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: aws.String(bucket), Key: aws.String("report")})
		})
		arrived, _ := other.received()
		server.Close()
		other.Close()

		assert.Equal(t, followed, err == nil, "%d: %v", status, err)
		assert.Equal(t, followed, arrived > 0, status)
		assert.False(t, sawToken.Load(), status)
	}
}

func TestExpiredCredentialsBlockAnOutboxOperation(t *testing.T) {
	server := serve(refusal(400, "ExpiredTokenException"))
	defer server.Close()
	client := sqs.NewFromConfig(awsSetUp(server.URL, &http.Client{Transport: &retryhttp.Guard{}}, true))

	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "app.db"))
	require.NoError(t, err)
	defer store.Close()
	box, err := outbox.New(store, outbox.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	queue, err := outbox.Register(box, outbox.Action[string]{
		Name: "ship",
		Send: func(ctx context.Context, op outbox.Operation[string]) (outbox.Receipt, error) {
			_, err := client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &server.URL, MessageBody: &op.Payload})
			return outbox.Receipt{}, err
		},
	})
	require.NoError(t, err)
	tx, err := store.DB().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = queue.Enqueue(t.Context(), tx, "acme", "order-42", "ship it")
	require.NoError(t, errors.Join(err, tx.Commit()))

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- box.Run(ctx) }()
	record, err := queue.Wait(ctx, "acme", "order-42")
	stop()

	assert.NoError(t, errors.Join(err, <-stopped))
	assert.Equal(t, outbox.Blocked, record.State)
}

func TestAnObjectStaysReadableUnderATimeoutThatHasNotFired(t *testing.T) {
	returned := make(chan struct{})
	server := serve(func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-returned
		_, _ = io.WriteString(w, "report")
	})
	defer server.Close()
	client := impatientS3(server.URL)
	policy, err := retry.Config{"timeout": "1h"}.Apply(retry.Policy{})
	require.NoError(t, err)

	object, err := retry.Get(t.Context(), policy, func(ctx context.Context) (*s3.GetObjectOutput, error) {
		return client.GetObject(ctx, &s3.GetObjectInput{Bucket: aws.String(bucket), Key: aws.String("report")})
	})
	close(returned)
	require.NoError(t, err)
	defer object.Body.Close()
	runtime.GC()

	text, err := io.ReadAll(object.Body)
	require.NoError(t, err)
	assert.Equal(t, "report", string(text))
}
