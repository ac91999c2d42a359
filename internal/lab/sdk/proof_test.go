package sdk_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/timestreamwrite"
	timestream "github.com/aws/aws-sdk-go-v2/service/timestreamwrite/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// impatientAWS has so many attempts of the SDK's own, without their waits.
func impatientAWS(endpoint string, guard bool, attempts int) aws.Config {
	cfg := awsConfig(endpoint)
	if guard {
		cfg.HTTPClient = &http.Client{Transport: &retryhttp.Guard{}}
	}
	cfg.Retryer = func() aws.Retryer {
		return awsretry.NewStandard(func(o *awsretry.StandardOptions) {
			o.MaxAttempts, o.Backoff = attempts, awsretry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
		})
	}
	return cfg
}

func sendMessage(cfg aws.Config) func(context.Context) error {
	client := sqs.NewFromConfig(cfg)
	return func(ctx context.Context) error {
		_, err := client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: cfg.BaseEndpoint, MessageBody: aws.String("hello")})
		return err
	}
}

func onlyOnce(t *testing.T, run func(context.Context) error) error {
	t.Helper()
	return retry.Policy{MaxAttempts: 5, Clock: retrytest.NewClock()}.Do(t.Context(), retry.AtMostOnce(run))
}

func (f *fake) requests() int {
	n, _ := f.received()
	return n
}

func TestAnSDKsLastRefusalHidesAnEarlierSend(t *testing.T) {
	for name, c := range map[string]struct {
		last     http.HandlerFunc
		requests int // by the SDK's own loop
	}{
		"throttled":      {refusal(400, "ThrottlingException"), 3},
		"429":            {refusal(429, "Failure"), 3},
		"a slow request": {refusal(400, "RequestTimeout"), 3},
		"expired":        {refusal(400, "ExpiredTokenException"), 2},
		"403":            {refusal(403, "Failure"), 2},
		"404":            {refusal(404, "Failure"), 2},
	} {
		server := serve(answer(lostReply), c.last, c.last, answer(200))
		err := onlyOnce(t, sendMessage(impatientAWS(server.URL, false, 3)))
		server.Close()

		assert.ErrorIs(t, err, retry.ErrUncertain, name)
		assert.Equal(t, c.requests, server.requests(), name)
	}
}

func TestAThrottledSendIsRetriedWhereAllSendsAreKnown(t *testing.T) {
	for name, c := range map[string]struct {
		guard      bool
		attempts   int // of the SDK
		classifier retry.Classifier
	}{
		"a guard saw them":       {true, 3, nil},
		"with RetryAll":          {true, 3, retry.RetryAll},
		"with RetryStatuses":     {true, 3, retry.RetryStatuses(400)},
		"the SDK made only one":  {false, 1, nil},
		"both, with a guard too": {true, 1, nil},
	} {
		server := newFake(awsThrottle, awsThrottle, awsThrottle, 200)
		p := retry.Policy{MaxAttempts: 5, Classifier: c.classifier, Clock: retrytest.NewClock()}
		err := p.Do(t.Context(), retry.AtMostOnce(sendMessage(impatientAWS(server.URL, c.guard, c.attempts))))
		server.Close()

		assert.NoError(t, err, name)
		assert.Equal(t, 4, server.requests(), name)
	}
}

func TestARefusalOfTheOnlySendIsCertain(t *testing.T) {
	server := serve(refusal(400, "ExpiredTokenException"))
	defer server.Close()
	err := onlyOnce(t, sendMessage(impatientAWS(server.URL, false, 3)))
	assert.Equal(t, retry.Verdict{Class: retry.ClassDenied, Effect: retry.EffectNone}, retry.Classify(err))
}

func TestAGuardSpeaksOnlyForTheCallThatItSaw(t *testing.T) {
	server := newFake(awsThrottle, lostReply, awsThrottle, 200)
	defer server.Close()
	guarded, unguarded := sendMessage(impatientAWS(server.URL, true, 1)), sendMessage(impatientAWS(server.URL, false, 2))

	err := onlyOnce(t, func(ctx context.Context) error {
		if guarded(ctx) == nil {
			return nil
		}
		return unguarded(ctx)
	})

	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 3, server.requests())
}

func TestARefusalAfterAWriteThatAGuardSaw(t *testing.T) {
	server := newFake(200, awsThrottle, 200)
	defer server.Close()
	send := sendMessage(impatientAWS(server.URL, true, 1))

	err := onlyOnce(t, func(ctx context.Context) error { return errors.Join(send(ctx), send(ctx)) })

	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 2, server.requests())
}

// The SDK fetches credentials before each of its attempts, often from another AWS service.
func TestRefusedCredentialsHideAnEarlierSend(t *testing.T) {
	server, issuer := newFake(lostReply, 200), newFake(awsThrottle)
	defer server.Close()
	defer issuer.Close()
	cfg, fetch := impatientAWS(server.URL, false, 2), sendMessage(impatientAWS(issuer.URL, false, 1))
	var fetches atomic.Int32
	cfg.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		if fetches.Add(1) == 2 {
			return aws.Credentials{}, fetch(ctx)
		}
		return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
	})

	assert.ErrorIs(t, onlyOnce(t, sendMessage(cfg)), retry.ErrUncertain)
	assert.Equal(t, 1, server.requests())
}

func TestThrottlingInsideAnEventStream(t *testing.T) {
	for _, guard := range []bool{false, true} {
		server := serve(func(w http.ResponseWriter, _ *http.Request) {
			assert.NoError(t, eventstream.NewEncoder().Encode(w, eventstream.Message{Payload: []byte(`{}`), Headers: eventstream.Headers{
				{Name: ":message-type", Value: eventstream.StringValue("exception")},
				{Name: ":exception-type", Value: eventstream.StringValue("throttlingException")},
			}}))
		})
		client := bedrockruntime.NewFromConfig(impatientAWS(server.URL, guard, 3))

		err := onlyOnce(t, func(ctx context.Context) error {
			out, err := client.InvokeModelWithResponseStream(ctx, &bedrockruntime.InvokeModelWithResponseStreamInput{ModelId: aws.String("any"), Body: []byte(`{}`)})
			require.NoError(t, err)
			defer out.GetStream().Close()
			<-out.GetStream().Events()
			return out.GetStream().Err()
		})
		server.Close()

		assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled}, retry.Classify(err), "guard: %v: %v", guard, err)
		assert.ErrorIs(t, err, retry.ErrUncertain, "guard: %v", guard)
		assert.Equal(t, 1, server.requests(), "guard: %v", guard)
	}
}

func TestTimestreamRejectsPartOfABatch(t *testing.T) {
	for _, guard := range []bool{false, true} {
		server := serve(refusal(419, "RejectedRecordsException"))
		client := timestreamwrite.NewFromConfig(impatientAWS(server.URL, guard, 3), func(o *timestreamwrite.Options) {
			o.EndpointDiscovery.EnableEndpointDiscovery = aws.EndpointDiscoveryDisabled
		})

		err := onlyOnce(t, func(ctx context.Context) error {
			_, err := client.WriteRecords(ctx, &timestreamwrite.WriteRecordsInput{
				DatabaseName: aws.String("shop"), TableName: aws.String("sales"), Records: make([]timestream.Record, 2),
			})
			return err
		})
		server.Close()

		assert.True(t, is[*timestream.RejectedRecordsException](err), "guard: %v: %v", guard, err)
		assert.ErrorIs(t, err, retry.ErrUncertain, "guard: %v", guard)
	}
}

func TestAnSDKsValidationErrorIsCertain(t *testing.T) {
	server := newFake(200)
	defer server.Close()
	client := sqs.NewFromConfig(awsConfig(server.URL))

	err := onlyOnce(t, func(ctx context.Context) error {
		_, err := client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &server.URL})
		return err
	})

	assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectNone}, retry.Classify(err))
	assert.Zero(t, server.requests())
}

func TestADeclinedCardIsCertainOnlyUnderAGuard(t *testing.T) {
	for transport, uncertain := range map[http.RoundTripper]bool{http.DefaultTransport: true, &retryhttp.Guard{}: false} {
		r := stripeSDK.against(transport, http.StatusPaymentRequired, func(w write) error { return onlyOnce(t, w.keyless) })
		assert.Equal(t, uncertain, errors.Is(r.err, retry.ErrUncertain), "%T", transport)
		assert.Equal(t, 1, r.requests)
	}
}

func TestEveryVendorsThrottledSendIsRetriedUnderAGuard(t *testing.T) {
	for _, v := range vendors {
		if v.name == "Azure" { // its call is a GET, which says nothing of a write
			continue
		}
		server := newFake(429, 200)
		assert.NoError(t, onlyOnce(t, v.connect(server.URL, setUp{guard: true}).keyless), v.name)
		server.Close()
	}
}

func TestATokenThatCannotBeFetched(t *testing.T) {
	server := newFake(200)
	defer server.Close()
	issuer := serve(answer(503), func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"access_token":"dummy"}`))
	})
	defer issuer.Close()
	source := (&clientcredentials.Config{TokenURL: issuer.URL, AuthStyle: oauth2.AuthStyleInParams}).TokenSource(t.Context())
	client := &http.Client{Transport: &retryhttp.Transport{Base: &oauth2.Transport{Source: source}, Policy: retry.Policy{Clock: retrytest.NewClock()}}}

	resp, err := client.Post(server.URL, "text/plain", strings.NewReader("order"))

	require.NoError(t, err)
	assert.NoError(t, resp.Body.Close())
	assert.Equal(t, []string{"order"}, server.receivedBodies())
}

func TestAFinalDoubtInAnSDKsErrorStopsEveryOp(t *testing.T) {
	for _, guard := range []bool{false, true} {
		for doubt, requests := range map[string]int{"true": 3, "final": 1} {
			server := serve(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Outcome-Uncertain", doubt)
				w.WriteHeader(http.StatusServiceUnavailable)
			})
			err := retry.Policy{Clock: retrytest.NewClock()}.Do(t.Context(), retry.Idempotent(sendMessage(impatientAWS(server.URL, guard, 1))))
			server.Close()

			assert.Equal(t, requests, server.requests(), "%s, guard: %v", doubt, guard)
			if doubt == "final" {
				assert.ErrorIs(t, err, retry.ErrUncertain, "guard: %v", guard)
			}
		}
	}
}
