package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"
	googleoption "google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
	htransport "google.golang.org/api/transport/http"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func awsConfig(endpoint string) aws.Config {
	return aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: &endpoint,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
	}
}

var putOrder = []types.TransactWriteItem{{Put: &types.Put{
	TableName: aws.String("orders"),
	Item:      map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "42"}},
}}}

var quietStripe = &stripe.LeveledLogger{Level: stripe.LevelNull}

func Example_sqs() {
	server := newFake(lostReply)
	defer server.Close()
	ctx, cfg, policy, queueURL := context.Background(), awsConfig(server.URL), retry.Policy{}, server.URL+"/1/orders"

	client := sqs.NewFromConfig(cfg, func(o *sqs.Options) {
		o.HTTPClient = &http.Client{Transport: &retryhttp.Guard{}}
	})

	_, err := retry.SendOnce(ctx, policy, func(ctx context.Context) (*sqs.SendMessageOutput, error) {
		return client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &queueURL, MessageBody: aws.String("ship order 42")})
	})

	requests, _ := server.received()
	fmt.Println(requests, errors.Is(err, retry.ErrUncertain))
	// Output: 1 true
}

func Example_dynamoDB() {
	server := newFake(lostReply, 200)
	defer server.Close()
	ctx, cfg, policy, key := context.Background(), awsConfig(server.URL), retry.Policy{}, retry.NewKey()

	client := dynamodb.NewFromConfig(cfg, func(o *dynamodb.Options) {
		o.HTTPClient = &http.Client{Transport: &retryhttp.Guard{Idempotent: func(r *http.Request) bool {
			_, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
			return action == "GetItem" || action == "Query" || action == "TransactWriteItems"
		}}}
	})

	op := retry.Keyed(key, func(ctx context.Context, key retry.Key) error {
		_, err := client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{
			TransactItems:      putOrder,
			ClientRequestToken: aws.String(string(key)), // the Guard cannot check this line
		})
		return err
	})
	op.KeyRetention = 9 * time.Minute // DynamoDB remembers a token for ten
	err := policy.Do(ctx, op)

	requests, keys := server.received()
	fmt.Println(requests, keys, err)
	// Output: 2 1 <nil>
}

func Example_stripe() {
	server := newFake(503, 200)
	defer server.Close()
	ctx, policy, apiKey := context.Background(), retry.Policy{}, "sk_test_dummy"
	config := &stripe.BackendConfig{URL: &server.URL, LeveledLogger: quietStripe}

	config.HTTPClient = &http.Client{Transport: &retryhttp.Guard{}, Timeout: 80 * time.Second}
	client := stripe.NewClient(apiKey, stripe.WithBackends(stripe.NewBackendsWithConfig(config)))

	customer, err := retry.Send(ctx, policy, "signup-42", func(ctx context.Context, key retry.Key) (*stripe.Customer, error) {
		params := &stripe.CustomerCreateParams{Email: stripe.String("gopher@example.com")}
		params.SetIdempotencyKey(string(key))
		return client.V1Customers.Create(ctx, params)
	})

	requests, keys := server.received()
	fmt.Println(requests, keys, customer.ID, err)
	// Output: 2 1 id-1 <nil>
}

func Example_openAI() {
	server := newFake(503)
	defer server.Close()
	ctx, params := context.Background(), openai.ChatCompletionNewParams{Model: "any"}
	options := []option.RequestOption{option.WithBaseURL(server.URL), option.WithAPIKey("dummy")}

	options = append(options, option.WithHTTPClient(&http.Client{Transport: &retryhttp.Guard{}}), option.WithMaxRetries(0))
	client := openai.NewClient(options...)

	// A repeat costs tokens and nothing else, so the op is idempotent although it sends a POST.
	policy := retry.Policy{MaxAttempts: 4, AttemptTimeout: 10 * time.Minute}
	_, err := retry.Get(ctx, policy, func(ctx context.Context) (*openai.ChatCompletion, error) {
		return client.Chat.Completions.New(ctx, params)
	})

	requests, _ := server.received()
	fmt.Println(requests, errors.Is(err, retry.ErrExhausted))
	// Output: 4 true
}

func Example_s3() {
	server := serve(refusal(503, "SlowDown"), answer(200))
	defer server.Close()
	ctx, policy, file := context.Background(), retry.Policy{}, strings.NewReader("report")
	client := newS3(server.URL, &http.Client{Transport: &retryhttp.Guard{}}, false)

	_, err := retry.Get(ctx, policy, func(ctx context.Context) (*s3.PutObjectOutput, error) {
		if _, err := file.Seek(0, io.SeekStart); err != nil { // an earlier attempt has read it
			return nil, err
		}
		return client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(bucket), Key: aws.String("report"), Body: file})
	})

	fmt.Println(server.receivedBodies(), err)
	// Output: [report report] <nil>
}

func Example_google() {
	server := newFake(500, 200)
	defer server.Close()
	ctx, policy := context.Background(), retry.Policy{}
	credentials, endpoint := googleoption.WithoutAuthentication(), googleoption.WithEndpoint(server.URL+"/storage/v1/")

	transport, err := htransport.NewTransport(ctx, &retryhttp.Guard{}, credentials)
	if err != nil {
		log.Panic(err)
	}
	service, err := storage.NewService(ctx, googleoption.WithHTTPClient(&http.Client{Transport: transport}), endpoint)
	if err != nil {
		log.Panic(err)
	}

	object, err := retry.Get(ctx, policy, func(ctx context.Context) (*storage.Object, error) {
		return service.Objects.Get(bucket, "report").Context(ctx).Do()
	})

	requests, _ := server.received()
	fmt.Println(requests, object.Id, err)
	// Output: 2 id-1 <nil>
}

func Example_azure() {
	server := newFake(500, 200)
	defer server.Close()

	options := azcore.ClientOptions{Transport: &http.Client{Transport: &retryhttp.Guard{}}}
	options.Retry.MaxRetries = -1 // zero would mean three

	err := retry.Policy{}.Do(context.Background(), idempotent(azureGet(server.URL, options)))

	requests, _ := server.received()
	fmt.Println(requests, err)
	// Output: 2 <nil>
}
