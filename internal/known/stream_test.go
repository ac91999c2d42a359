package known_test

import (
	"errors"
	"testing"

	"github.com/retry/retry"
)

type smithyError struct {
	failed
	code  string
	fault int
}

func (e smithyError) ErrorCode() string { return e.code }
func (e smithyError) ErrorFault() int   { return e.fault }

func TestAStatusInsideAStream(t *testing.T) {
	for event, want := range map[string]retry.Verdict{
		`{"type":"server_error","code":"server_is_overloaded"}`:     throttled,
		`{"error":{"status":"RESOURCE_EXHAUSTED"}}`:                 throttled,
		`{"type":"service_unavailable_error"}`:                      transient,
		`[{"error":{"type":"overloaded_error"}}]`:                   throttled,
		`{"type":"invalid_request_error","code":"url_unavailable"}`: {},
		`{"code":502}`:                    transient,
		`{"code":"429"}`:                  throttled,
		`{"type":"api_error","code":400}`: permanent,
		`{"type":"rate_limit_error","code":"insufficient_quota"}`: denied,
		`Overloaded`:                             throttled,
		`no model is named overloaded`:           unknown,
		`{"code":"invalid_timeout"}`:             unknown,
		`{"code":1301,"message":"server_error"}`: unknown,
	} {
		verdicts{
			event:            {errors.New("received error while streaming: " + event), want},
			"typed " + event: {llmError{StatusCode: 200, raw: event}, want},
		}.check(t)
	}

	type APIError struct {
		failed
		Code           any
		Type           string
		HTTPStatusCode int
	}
	const server, client = 1, 2
	verdicts{
		"a name in a field":     {&APIError{Code: "server_is_overloaded"}, throttled},
		"a number in a field":   {&APIError{Code: 503}, transient},
		"a real status wins":    {&APIError{Type: "server_error", HTTPStatusCode: 400}, permanent},
		"the server's fault":    {smithyError{code: "DependencyFailedException", fault: server}, transient},
		"a model's timeout":     {smithyError{code: "ModelTimeoutException", fault: client}, transient},
		"a statement's timeout": {smithyError{code: "StatementTimeoutException", fault: client}, unknown},
		"the client's fault":    {smithyError{code: "ValidationException", fault: client}, unknown},
		"not from AWS":          {awsError{code: "InternalError"}, unknown},
	}.check(t)
}
