package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"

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

	// A repeat costs tokens and nothing else, so this op vouches for its POST.
	_, err := retry.Get(ctx, retry.Policy{MaxAttempts: 4}, func(ctx context.Context) (*openai.ChatCompletion, error) {
		return client.Chat.Completions.New(ctx, params)
	})

	requests, _ := server.received()
	fmt.Println(requests, errors.Is(err, retry.ErrExhausted))
	// Output: 4 true
}
