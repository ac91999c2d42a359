package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/openai/openai-go/v3"
	goopenai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// A streamer reads the first event of a stream with a vendor's real client, and returns the stream's error.
type streamer func(ctx context.Context, url string, s setUp) error

func firstEvent(stream interface {
	Next() bool
	Err() error
	Close() error
}) error {
	defer stream.Close()
	stream.Next()
	return stream.Err()
}

var streamers = map[string]streamer{
	"OpenAI": func(ctx context.Context, url string, s setUp) error {
		client := newOpenAI(url, s)
		return firstEvent(client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{Model: "any"}))
	},
	"Anthropic": func(ctx context.Context, url string, s setUp) error {
		client := newAnthropic(url, s)
		return firstEvent(client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{Model: "any", MaxTokens: 1}))
	},
	"go-openai": func(ctx context.Context, url string, s setUp) error {
		config := goopenai.DefaultConfig("dummy")
		config.BaseURL, config.HTTPClient = url, s.plainClient()
		stream, err := goopenai.NewClientWithConfig(config).CreateChatCompletionStream(ctx, goopenai.ChatCompletionRequest{Model: "any"})
		if err != nil {
			return err
		}
		defer stream.Close()
		if _, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		}
		return err
	},
	"Gemini": func(ctx context.Context, url string, s setUp) error {
		client, err := genai.NewClient(ctx, &genai.ClientConfig{
			APIKey: "dummy", Backend: genai.BackendGeminiAPI, HTTPClient: s.plainClient(), HTTPOptions: genai.HTTPOptions{BaseURL: url},
		})
		if err != nil {
			return err
		}
		for _, err := range client.Models.GenerateContentStream(ctx, "any", genai.Text("hello"), nil) {
			return err
		}
		return nil
	},
	"Bedrock": func(ctx context.Context, url string, s setUp) error {
		out, err := bedrockruntime.NewFromConfig(awsSetUp(url, s.plainClient(), s.retries)).InvokeModelWithResponseStream(ctx,
			&bedrockruntime.InvokeModelWithResponseStreamInput{ModelId: aws.String("any"), Body: []byte(`{}`)})
		if err != nil {
			return err
		}
		defer out.GetStream().Close()
		<-out.GetStream().Events()
		return out.GetStream().Err()
	},
}

// failingStream answers 200, and then sends failure as the client's vendor would.
func failingStream(client, failure string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		switch client {
		case "Bedrock":
			_ = eventstream.NewEncoder().Encode(w, eventstream.Message{Payload: []byte(`{}`), Headers: eventstream.Headers{
				{Name: ":message-type", Value: eventstream.StringValue("exception")},
				{Name: ":exception-type", Value: eventstream.StringValue(failure)},
			}})
		case "Anthropic":
			fmt.Fprintf(w, "event: error\ndata: {\"type\":\"error\",\"error\":%s}\n\n", failure)
		default:
			fmt.Fprintf(w, "data: {\"error\":%s}\n\n", failure)
		}
	}
}

func TestAFailureInsideAStream(t *testing.T) {
	for _, c := range []struct {
		client, failure string
		class           retry.Class
	}{
		{"OpenAI", `{"type":"service_unavailable_error","code":"server_is_overloaded"}`, retry.ClassThrottled},
		{"OpenAI", `{"type":"server_error"}`, retry.ClassTransient},
		{"OpenAI", `{"code":502,"message":"Provider returned error"}`, retry.ClassTransient},
		{"OpenAI", `{"code":429}`, retry.ClassThrottled},
		{"OpenAI", `{"code":400}`, retry.ClassPermanent},
		{"OpenAI", `"Model is overloaded","error_type":"overloaded"`, retry.ClassThrottled},
		{"OpenAI", `{"code":"insufficient_quota"}`, retry.ClassDenied},
		{"OpenAI", `{"type":"invalid_request_error","param":"server_error"}`, retry.ClassUnknown},
		{"go-openai", `{"message":"","code":"server_is_overloaded"}`, retry.ClassThrottled},
		{"go-openai", `{"message":"","code":502}`, retry.ClassTransient},
		{"Anthropic", `{"type":"overloaded_error"}`, retry.ClassThrottled},
		{"Anthropic", `{"type":"api_error"}`, retry.ClassTransient},
		{"Anthropic", `{"type":"invalid_request_error"}`, retry.ClassUnknown},
		{"Gemini", `{"code":503,"status":"UNAVAILABLE"}`, retry.ClassTransient},
		{"Gemini", `{"code":429,"status":"RESOURCE_EXHAUSTED"}`, retry.ClassThrottled},
		{"Bedrock", "internalServerException", retry.ClassTransient},
		{"Bedrock", "serviceUnavailableException", retry.ClassTransient},
		{"Bedrock", "modelStreamErrorException", retry.ClassTransient},
		{"Bedrock", "modelTimeoutException", retry.ClassTransient},
		{"Bedrock", "validationException", retry.ClassUnknown},
	} {
		for _, s := range ourSetUps {
			name := fmt.Sprintf("%s, %+v: %s", c.client, s, c.failure)
			server := serve(failingStream(c.client, c.failure))
			read := func(ctx context.Context) error { return streamers[c.client](ctx, server.URL, s) }

			once := onlyOnce(t, read)
			require.ErrorIs(t, once, retry.ErrUncertain, name)
			assert.Equal(t, retry.Verdict{Class: c.class}, retry.Classify(once), name)
			assert.Equal(t, 1, server.requests(), name)

			assert.Error(t, retry.Policy{MaxAttempts: 2, Clock: retrytest.NewClock()}.Do(t.Context(), retry.Idempotent(read)), name)
			assert.Equal(t, c.class == retry.ClassTransient || c.class == retry.ClassThrottled, server.requests() == 3, name)
			server.Close()
		}
	}
}
