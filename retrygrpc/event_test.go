package retrygrpc_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

func TestLogNamesTheMethodAndIsQuietForAMiss(t *testing.T) {
	var out strings.Builder
	logged := retrygrpc.Interceptor{Policy: retry.Policy{Observe: retry.Log(slog.New(slog.NewTextHandler(&out, nil)))}}

	require.Error(t, invoke(t.Context(), serve(t, fail(codes.NotFound)).dial(t, logged), get, "x"))
	assert.Empty(t, out.String())

	require.Error(t, invoke(t.Context(), serve(t, unavailable).dial(t, logged), charge, "x"))
	assert.Regexp(t, `ERROR msg="retry: give up".* method=test.Shop/Charge `, out.String())

	out.Reset()
	_, err := drain(watch(t.Context(), t, serve(t, reply("first").then(unavailable)).dial(t, logged), get))
	require.Error(t, err)
	assert.Regexp(t, `WARN msg="retry: give up".* method=test.Shop/Get `, out.String(), "a stream that breaks off")
}
