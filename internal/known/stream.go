package known

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// streamFailure knows an error that came inside a 200 stream, where a name or a number
// stands for the status. The work had begun, so it is never proof that nothing happened.
func streamFailure(l link) Failure {
	if l.reply.Status != 0 && l.reply.Status != http.StatusOK {
		return Failure{}
	}
	codes := streamCodes(l)
	if len(codes) == 0 {
		return Failure{}
	}
	if slices.ContainsFunc(codes, isCreditCode) {
		return Reply{}.quotaUsedUp()
	}
	return Failure{Kind: kindOfCodes(codes)}
}

// streamCodes returns the names and numbers that l gives to a failure inside a stream.
//
//nolint:errorlint // one link at a time
func streamCodes(l link) []string {
	if event, ok := strings.CutPrefix(l.text, "received error while streaming: "); ok {
		whole, _ := as[[]byte](l.field("Event").field("Data")) // OpenAI's, of which the text has a part
		return append(codesInJSON([]byte(event)), codesInJSON(whole)...)
	}
	switch e := l.err.(type) {
	case generatedError:
		if l.reply.Status == http.StatusOK {
			return codesInJSON([]byte(e.RawJSON()))
		}
	case awsCoded:
		const faultOfServer = 1
		switch fault := result(reflect.ValueOf(l.err).MethodByName("ErrorFault")); {
		case !fault.v.IsValid(), awsUnfinished(e.ErrorCode()) == Lasting && e.ErrorCode() != "ModelTimeoutException":
		case fault.number() == faultOfServer:
			return []string{e.ErrorCode(), "500"}
		default:
			return []string{e.ErrorCode()}
		}
	}
	if l.shape.named("APIError") && l.shape.has("HTTPStatusCode") { // go-openai's
		code := l.field("Code")
		return []string{l.field("Type").string(), code.string(), strconv.Itoa(code.number())}
	}
	return nil
}

func codesInJSON(event []byte) []string {
	var decoded any
	if json.Unmarshal(event, &decoded) != nil {
		decoded = string(event) // an SDK has taken the quotes off a string
	}
	return appendCodes(nil, decoded)
}

// appendCodes reads no message, since that may quote the request.
func appendCodes(codes []string, member any) []string {
	switch m := member.(type) {
	case string:
		if !strings.Contains(m, " ") {
			return append(codes, m)
		}
	case float64:
		return append(codes, strconv.FormatFloat(m, 'f', -1, 64))
	case []any:
		for _, item := range m {
			codes = appendCodes(codes, item)
		}
	case map[string]any:
		for _, name := range [...]string{"code", "status", "status_code", "type", "error_type", "error_code", "error", "details", "metadata"} {
			codes = appendCodes(codes, m[name])
		}
	}
	return codes
}

// Vendors build their names from these words, in any case and with any separator.
var (
	overloadedWords = []string{"overloaded", "ratelimit", "throttl", "toomanyrequests", "slowdown", "resourceexhausted", "modelnotready"}
	passingWords    = []string{"servererror", "apierror", "internal", "unavailable", "timeout", "deadlineexceeded", "badgateway", "modelstreamerror"}

	noSeparators = strings.NewReplacer("_", "", "-", "")
)

// kindOfCodes lets the more telling code decide: "server_error" comes beside "server_is_overloaded".
func kindOfCodes(codes []string) Kind {
	says := func(words []string) bool {
		return slices.ContainsFunc(codes, func(code string) bool {
			code = strings.ToLower(noSeparators.Replace(code))
			return !strings.HasPrefix(code, "invalid") && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(code, word) })
		})
	}
	if says(overloadedWords) {
		return Overloaded
	}
	for _, code := range codes {
		if status, _ := strconv.Atoi(code); status/100 == 4 || status/100 == 5 {
			return sdkReply(status).statusKind()
		}
	}
	if says(passingWords) && !slices.Contains(codes, "invalid_request_error") {
		return Passing
	}
	return Unknown
}
