package known

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// awsCoded is an error of the AWS SDK, whose code says more than its status:
// throttling, timeouts and expired credentials all come as 400.
type awsCoded interface{ ErrorCode() string }

func hasAWSCode(l link) bool {
	_, ok := l.err.(awsCoded)
	return ok
}

func awsFailure(l link, r Reply) Failure {
	var code string
	e, coded := l.err.(awsCoded)
	if coded {
		code = e.ErrorCode()
	} else if l.reply.inField {
		code = l.field("Code").string() // other clients of S3
	}

	switch code {
	case "":
		return Failure{}

	case "BandwidthLimitExceeded", "EC2ThrottledException", "LimitExceededException", "PriorRequestNotComplete",
		"ProvisionedThroughputExceededException", "RequestLimitExceeded", "RequestThrottled",
		"RequestThrottledException", "SlowDown", "ThrottledException", "Throttling", "ThrottlingException",
		"TooManyRequestsException":
		return r.failure(Overloaded) // with no status, it may come from an event stream that had begun

	case "RequestTimeout", // the request's body did not arrive
		"DatabaseResumingException":
		return r.failure(Passing)

	case "ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired":
		f := r.failure(Denied)
		f.Advice = "the credentials have expired: renew them"
		return f

	case "AccessDeniedException", "AuthFailure", "InvalidClientTokenId", "InvalidSignatureException", "InvalidToken",
		"MissingAuthenticationTokenException", "UnrecognizedClientException":
		return r.failure(Denied)
	}

	switch { // each service has its own names for these
	case r.Status != http.StatusBadRequest && r.Status != http.StatusPaymentRequired:
	case strings.Contains(code, "QuotaExceeded"):
		return r.quotaUsedUp()
	case strings.HasPrefix(code, "Insufficient") && strings.Contains(code, "Capacity"):
		return r.failure(Overloaded)
	}

	kind := awsUnfinished(code)
	if kind == Lasting && r.Status != http.StatusBadRequest {
		return Failure{} // the status says as much, or more
	}
	return Failure{Kind: kind}
}

// isAWSCall reports whether l is the error that the AWS SDK puts around each call.
func isAWSCall(l link) bool {
	_, ok := l.err.(interface{ Operation() string })
	return ok && l.shape.named("OperationError")
}

// awsCallIn returns the links inside the AWS SDK's error for a call. It returns nil if they hold
// another call, such as one for credentials, which can fail before any of the SDK's attempts.
func awsCallIn(links []link) []link {
	i := slices.IndexFunc(links, isAWSCall)
	if i < 0 || slices.ContainsFunc(links[i+1:], isAWSCall) {
		return nil
	}
	return links[i+1:]
}

// awsSentOnce reports whether req is all that the AWS SDK has sent for a call. The SDK
// numbers its attempts, and net/http cannot repeat a body that it cannot get again.
func awsSentOnce(links []link, req *http.Request) bool {
	if req == nil || req.Response != nil || len(awsCallIn(links)) == 0 {
		return false
	}
	attempt, _, _ := strings.Cut(first(req.Header, "Amz-Sdk-Request"), ";")
	return attempt == "attempt=1" && (onlyReads(req) || req.Body != nil && req.Body != http.NoBody && req.GetBody == nil)
}

// awsRejectedInput reports whether a call of the AWS SDK failed before its first attempt.
func awsRejectedInput(links []link) bool {
	inside := awsCallIn(links)
	return len(inside) > 0 && (inside[0].shape.named("InvalidParamsError") || inside[0].shape.named("SerializationError"))
}

// awsUnfinished knows the codes of work that may still be running.
func awsUnfinished(code string) Kind {
	switch {
	case code == "TransactionInProgressException":
		return Overloaded
	case code == "RequestTimeoutException":
		return Passing
	case strings.HasSuffix(code, "TimeoutException") && !strings.HasPrefix(code, "Invalid"): // such as a statement's
		return Lasting
	}
	return Unknown
}

// UnfinishedAWSCode returns the error code of an AWS service's 400, if it says
// that the work may still be running, and otherwise "". It calls body, for the
// start of the reply's body, only if no header has the code.
func UnfinishedAWSCode(h http.Header, body func() []byte) string {
	code := first(h, "X-Amzn-Errortype")
	if code == "" {
		code = awsCodeIn(body())
	}
	// The code may come as "namespace#Code:address".
	code, _, _ = strings.Cut(code, ":")
	code = strings.TrimSpace(code[strings.LastIndexByte(code, '#')+1:])
	if awsUnfinished(code) == Unknown {
		return ""
	}
	return code
}

// awsCodeIn reads a body in XML or JSON, which may be cut short.
func awsCodeIn(body []byte) string {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		_, rest, _ := bytes.Cut(body, []byte("<Code>"))
		code, _, _ := bytes.Cut(rest, []byte("</Code>"))
		return string(code)
	}
	var typed, coded string
	object := json.NewDecoder(bytes.NewReader(body))
	_, err := object.Token()
	for err == nil && object.More() {
		name, _ := object.Token()
		var member any
		err = object.Decode(&member)
		switch name {
		case "__type":
			typed, _ = member.(string)
		case "code", "Code":
			coded, _ = member.(string)
		}
	}
	return cmp.Or(coded, typed)
}
