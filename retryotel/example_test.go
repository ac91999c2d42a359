package retryotel_test

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
	"github.com/retry/retry/retrytest"
)

func ExampleObserver() {
	provider, reader := newProvider()
	logger := slog.New(slog.DiscardHandler)

	policy := retry.Policy{Name: "charge"}
	policy.Observe = retryotel.Observer(provider, retry.Log(logger))

	_ = policy.Do(context.Background(), retry.AtMostOnce(retrytest.NewScript(errLost).Run))
	series, _ := collect(reader)
	fmt.Println(series["retry.calls {call} error.type=unsafe_to_repeat,retry.name=charge,retry.outcome=uncertain"])
	// Output: 1
}
