package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stripe/stripe-go/v85"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// A write is one call of an SDK. It passes the key on, unless that is empty.
type write func(context.Context, retry.Key) error

func (w write) keyless(ctx context.Context) error { return w(ctx, "") }

type sdk struct {
	name     string
	attempts int // of its own loop, by default
	outage   int // an answer that it retries
	connect  func(endpoint string, client *http.Client) write
	owns     func(error) bool // the error has the SDK's own type
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

var (
	sqsSDK = sdk{"SQS", 3, 503, func(endpoint string, client *http.Client) write {
		c := sqs.NewFromConfig(awsConfig(endpoint), func(o *sqs.Options) { o.HTTPClient = client })
		return func(ctx context.Context, _ retry.Key) error {
			_, err := c.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &endpoint, MessageBody: aws.String("hello")})
			return err
		}
	}, is[smithy.APIError]}

	dynamoSDK = sdk{"DynamoDB", 4, 503, func(endpoint string, client *http.Client) write {
		c := dynamodb.NewFromConfig(awsConfig(endpoint), func(o *dynamodb.Options) { o.HTTPClient = client })
		return func(ctx context.Context, key retry.Key) error {
			input := &dynamodb.TransactWriteItemsInput{TransactItems: putOrder}
			if key != "" {
				input.ClientRequestToken = aws.String(string(key))
			}
			_, err := c.TransactWriteItems(ctx, input)
			return err
		}
	}, is[smithy.APIError]}

	stripeSDK = sdk{"Stripe", 3, proxyPage, func(endpoint string, client *http.Client) write {
		config := &stripe.BackendConfig{URL: &endpoint, HTTPClient: client, LeveledLogger: quietStripe}
		c := stripe.NewClient("sk_test_dummy", stripe.WithBackends(stripe.NewBackendsWithConfig(config)))
		return func(ctx context.Context, key retry.Key) error {
			params := &stripe.CustomerCreateParams{Name: stripe.String("Gopher")}
			if key != "" {
				params.SetIdempotencyKey(string(key))
			}
			_, err := c.V1Customers.Create(ctx, params)
			return err
		}
	}, is[*stripe.Error]}

	openAISDK = sdk{"OpenAI", 3, 503, func(endpoint string, client *http.Client) write {
		c := openai.NewClient(option.WithBaseURL(endpoint), option.WithAPIKey("dummy"), option.WithHTTPClient(client))
		return func(ctx context.Context, _ retry.Key) error {
			_, err := c.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "any"})
			return err
		}
	}, is[*openai.Error]}

	sdks = []sdk{sqsSDK, dynamoSDK, stripeSDK, openAISDK}
)

// result is what a scenario came to.
type result struct {
	requests, keys int
	err            error
}

func (s sdk) against(transport http.RoundTripper, answer int, scenario func(write) error) result {
	server := newFake(answer)
	defer server.Close()
	r := result{err: scenario(s.connect(server.URL, &http.Client{Transport: transport}))}
	r.requests, r.keys = server.received()
	return r
}

// plain calls the SDK three times, as an ordinary retry library would.
func (s sdk) plain(t *testing.T, answer int, key retry.Key) result {
	t.Helper()
	return s.against(http.DefaultTransport, answer, func(w write) error {
		return errors.Join(w(t.Context(), key), w(t.Context(), key), w(t.Context(), key))
	})
}

// ours runs an op under p, over a Guard.
func (s sdk) ours(t *testing.T, answer int, p retry.Policy, op func(write) retry.Op) result {
	t.Helper()
	p.Clock = retrytest.NewClock()
	return s.against(&retryhttp.Guard{}, answer, func(w write) error { return p.Do(t.Context(), op(w)) })
}

func idempotent(w write) retry.Op { return retry.Idempotent(w.keyless) }
func atMostOnce(w write) retry.Op { return retry.AtMostOnce(w.keyless) }

// The SDKs wait in real time between their own attempts, so all scenarios run at once.
func TestSDKs(t *testing.T) {
	var wg sync.WaitGroup
	defer wg.Wait()
	scenario := func(name string, test func(*testing.T)) { wg.Go(func() { t.Run(name, test) }) }

	scenario("DynamoDB/a success with a bad checksum is not sent again", func(t *testing.T) {
		assert.Equal(t, 12, dynamoSDK.plain(t, badChecksum, "").requests)
		r := dynamoSDK.ours(t, badChecksum, retry.Policy{}, atMostOnce)
		assert.Equal(t, 1, r.requests)
		assert.ErrorIs(t, r.err, retry.ErrUncertain)
	})
	scenario("SQS/throttling does not multiply", func(t *testing.T) {
		assert.Equal(t, 4, sqsSDK.ours(t, awsThrottle, retry.Policy{MaxAttempts: 4}, idempotent).requests)
	})
	scenario("SQS/throttling is worth retrying after the budget is spent", func(t *testing.T) {
		r := sqsSDK.ours(t, awsThrottle, retry.Policy{Budget: 1}, idempotent)
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectNone}, retry.Classify(r.err))
	})

	for _, s := range sdks {
		for _, answer := range []int{s.outage, lostReply} {
			scenario(fmt.Sprint(s.name, "/a plain loop multiplies/", answer), func(t *testing.T) {
				assert.Equal(t, 3*s.attempts, s.plain(t, answer, "").requests)
			})
			scenario(fmt.Sprint(s.name, "/layers do not multiply/", answer), func(t *testing.T) {
				r := s.ours(t, answer, retry.Policy{}, idempotent)
				assert.Equal(t, s.attempts, r.requests)
				assert.ErrorIs(t, r.err, retry.ErrExhausted)
			})
			scenario(fmt.Sprint(s.name, "/an at-most-once write is sent once/", answer), func(t *testing.T) {
				r := s.ours(t, answer, retry.Policy{}, atMostOnce)
				assert.Equal(t, 1, r.requests)
				assert.ErrorIs(t, r.err, retry.ErrUncertain)
			})
		}
		scenario(s.name+"/a budget of two", func(t *testing.T) {
			r := s.ours(t, s.outage, retry.Policy{Budget: 2}, idempotent)
			assert.Equal(t, 2, r.requests)
			assert.ErrorIs(t, r.err, retry.ErrBudget)
			assert.ErrorContains(t, r.err, "last failure: 503 Service Unavailable")
		})
		for _, status := range []int{400, 401, 429, 503} {
			scenario(fmt.Sprint(s.name, "/its own error is classified/", status), func(t *testing.T) {
				r := s.ours(t, status, retry.Policy{}, func(w write) retry.Op { // with one key, for the SDKs that send one
					return retry.Idempotent(func(ctx context.Context) error { return w(ctx, "order-42") })
				})
				assert.True(t, s.owns(r.err), "%v", r.err)
				assert.Equal(t, retry.ClassifyStatus(status), retry.Classify(r.err))
			})
		}
		scenario(s.name+"/a dead port is a certain failure", func(t *testing.T) {
			dead := newFake()
			dead.Close()
			w := s.connect(dead.URL, &http.Client{Transport: &retryhttp.Guard{}})
			err := retry.Policy{}.Do(t.Context(), atMostOnce(w))
			assert.ErrorIs(t, err, retry.ErrExhausted)
			assert.NotErrorIs(t, err, retry.ErrUncertain)
		})
	}

	for _, answer := range []int{503, proxyPage, lostReply} {
		scenario(fmt.Sprint("Stripe/key passed on/", answer), func(t *testing.T) {
			r := stripeSDK.ours(t, answer, retry.Policy{}, func(w write) retry.Op { return retry.Keyed("order-42", w) })
			assert.Equal(t, []int{3, 1}, []int{r.requests, r.keys})
			assert.ErrorIs(t, r.err, retry.ErrUncertain)
		})
		scenario(fmt.Sprint("Stripe/key forgotten/", answer), func(t *testing.T) {
			r := stripeSDK.ours(t, answer, retry.Policy{}, func(w write) retry.Op { return retry.Op{Key: "order-42", Run: w.keyless} })
			assert.Equal(t, 1, r.keys)
			assert.ErrorIs(t, r.err, retry.ErrUncertain)
			assert.ErrorContains(t, r.err, "one that an SDK made up")
		})
	}
	scenario("Stripe/an idempotent op does not let it make up a second key", func(t *testing.T) {
		r := stripeSDK.ours(t, 503, retry.Policy{}, idempotent)
		assert.Equal(t, 1, r.requests)
		assert.ErrorIs(t, r.err, retry.ErrUncertain)
	})
	scenario("Stripe/a plain loop", func(t *testing.T) {
		assert.Equal(t, 1, stripeSDK.plain(t, 503, "order-42").keys)
		assert.Equal(t, 3, stripeSDK.plain(t, 503, "").keys)
	})
	scenario("DynamoDB/token in the body", func(t *testing.T) {
		guard := &retryhttp.Guard{Idempotent: func(*http.Request) bool { return true }}
		r := dynamoSDK.against(guard, lostReply, func(w write) error {
			return retry.Policy{MaxAttempts: 6}.Do(t.Context(), retry.Keyed("order-42", w))
		})
		assert.Equal(t, []int{6, 1}, []int{r.requests, r.keys})
		assert.ErrorIs(t, r.err, retry.ErrUncertain)
	})
	scenario("DynamoDB/throttling comes as a 400", func(t *testing.T) {
		r := dynamoSDK.ours(t, awsThrottle, retry.Policy{}, atMostOnce)
		assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled, Effect: retry.EffectNone}, retry.Classify(r.err))
	})
}

// counting counts the tries of an SDK, sent or refused.
type counting struct {
	retryhttp.Guard

	tries atomic.Int64
}

func (c *counting) RoundTrip(r *http.Request) (*http.Response, error) {
	c.tries.Add(1)
	return c.Guard.RoundTrip(r)
}

func TestRefusalStopsTheAWSSDKAtOnce(t *testing.T) {
	for _, s := range []sdk{sqsSDK, dynamoSDK} {
		for reason, op := range map[error]func(write) retry.Op{retry.ErrBudget: idempotent, retry.ErrUncertain: atMostOnce} {
			transport := new(counting)
			r := s.against(transport, 503, func(w write) error { return retry.Policy{Budget: 1}.Do(t.Context(), op(w)) })

			assert.EqualValues(t, 2, transport.tries.Load(), "one send, one refusal, and no further wait or try")
			assert.Equal(t, 1, r.requests)
			assert.ErrorIs(t, r.err, reason)
			if status, ok := errors.AsType[*retry.StatusError](r.err); assert.True(t, ok, "the last real failure") {
				assert.Equal(t, 503, status.Code)
			}
		}
	}
}
