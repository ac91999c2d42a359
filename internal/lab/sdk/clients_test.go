package sdk_test

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"
	googleoption "google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

const bucket = "reports"

// setUp is how a vendor's client is configured.
type setUp struct {
	guard   bool // installed as the docs say
	retries bool // the SDK's own
}

// plainClient is the HTTP client for an SDK.
func (s setUp) plainClient() *http.Client {
	if s.guard {
		return &http.Client{Transport: &retryhttp.Guard{}}
	}
	return &http.Client{}
}

func (s setUp) maxRetries() int {
	if s.retries {
		return 2 // the default of each SDK that asks for a number
	}
	return 0
}

// vendor makes one call, which is safe to repeat, with a vendor's real client.
type vendor struct {
	name    string
	connect func(endpoint string, s setUp) write
}

// op declares the call. Only Stripe's needs its key to be safe.
func (v vendor) op(w write) retry.Op {
	if v.name == "Stripe" {
		return retry.Keyed("order-42", w)
	}
	return idempotent(w)
}

var vendors = []vendor{
	{"S3", func(endpoint string, s setUp) write {
		client := newS3(endpoint, s.plainClient(), s.retries)
		return func(ctx context.Context, _ retry.Key) error {
			_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(bucket), Key: aws.String("report"), Body: strings.NewReader("report")})
			return err
		}
	}},
	{"DynamoDB", func(endpoint string, s setUp) write {
		client := dynamodb.NewFromConfig(awsSetUp(endpoint, s.plainClient(), s.retries))
		return func(ctx context.Context, _ retry.Key) error {
			_, err := client.GetItem(ctx, &dynamodb.GetItemInput{TableName: putOrder[0].Put.TableName, Key: putOrder[0].Put.Item})
			return err
		}
	}},
	{"Google", func(endpoint string, s setUp) write {
		service, err := storage.NewService(context.Background(),
			googleoption.WithHTTPClient(s.plainClient()), googleoption.WithEndpoint(endpoint+"/storage/v1/"))
		return func(ctx context.Context, _ retry.Key) error {
			if err != nil {
				return err
			}
			upload := service.Objects.Insert(bucket, &storage.Object{Name: "report"}).Media(strings.NewReader("report"))
			if s.retries {
				upload.WithRetry(nil, nil)
			}
			_, err := upload.Context(ctx).Do()
			return err
		}
	}},
	{"Azure", func(endpoint string, s setUp) write {
		options := azcore.ClientOptions{Transport: s.plainClient()}
		if !s.retries {
			options.Retry.MaxRetries = -1
		}
		return azureGet(endpoint, options)
	}},
	{"OpenAI", func(endpoint string, s setUp) write {
		client := newOpenAI(endpoint, s)
		return func(ctx context.Context, _ retry.Key) error {
			_, err := client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "any"})
			return err
		}
	}},
	{"Anthropic", func(endpoint string, s setUp) write {
		client := newAnthropic(endpoint, s)
		return func(ctx context.Context, _ retry.Key) error {
			_, err := client.Messages.New(ctx, anthropic.MessageNewParams{Model: "any", MaxTokens: 1})
			return err
		}
	}},
	{"Stripe", func(endpoint string, s setUp) write {
		client := stripe.NewClient("sk_test_dummy", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
			URL: &endpoint, HTTPClient: s.plainClient(), LeveledLogger: quietStripe, MaxNetworkRetries: new(int64(s.maxRetries())),
		})))
		return func(ctx context.Context, key retry.Key) error {
			params := &stripe.CustomerCreateParams{}
			params.SetIdempotencyKey(string(cmp.Or(key, "order-42")))
			_, err := client.V1Customers.Create(ctx, params)
			return err
		}
	}},
}

// awsSetUp leaves the HTTP client to the SDK if client is nil.
func awsSetUp(endpoint string, client *http.Client, retries bool) aws.Config {
	cfg := awsConfig(endpoint)
	if client != nil {
		cfg.HTTPClient = client
	}
	if !retries {
		cfg.RetryMaxAttempts = 1
	}
	return cfg
}

func newS3(endpoint string, client *http.Client, retries bool) *s3.Client {
	return s3.NewFromConfig(awsSetUp(endpoint, client, retries), func(o *s3.Options) { o.UsePathStyle = true })
}

func newOpenAI(endpoint string, s setUp) openai.Client {
	return openai.NewClient(option.WithBaseURL(endpoint), option.WithAPIKey("dummy"),
		option.WithHTTPClient(s.plainClient()), option.WithMaxRetries(s.maxRetries()))
}

func newAnthropic(endpoint string, s setUp) anthropic.Client {
	return anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(endpoint),
		anthropicoption.WithAPIKey("dummy"), anthropicoption.WithHTTPClient(s.plainClient()), anthropicoption.WithMaxRetries(s.maxRetries()))
}

// azureGet does what each generated Azure client does with the pipeline that they share.
func azureGet(endpoint string, options azcore.ClientOptions) write {
	pipeline := runtime.NewPipeline("lab", "v1.0.0", runtime.PipelineOptions{}, &options)
	return func(ctx context.Context, _ retry.Key) error {
		req, err := runtime.NewRequest(ctx, http.MethodGet, endpoint)
		if err != nil {
			return err
		}
		resp, err := pipeline.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if !runtime.HasStatusCode(resp, http.StatusOK) {
			return runtime.NewResponseError(resp)
		}
		return nil
	}
}
