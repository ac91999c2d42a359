// This program uses the retryotel module alone: a call fails once, and its attempts are counted.
package main

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
	"github.com/retry/retry/retrytest"
)

func main() {
	ctx, reader := context.Background(), metric.NewManualReader()
	policy := retry.Policy{Observe: retryotel.Observer(metric.NewMeterProvider(metric.WithReader(reader)))}
	check(policy.Do(ctx, retry.Idempotent(retrytest.NewScript(&retry.StatusError{Code: 503}, nil).Run)))

	var collected metricdata.ResourceMetrics
	check(reader.Collect(ctx, &collected))
	var attempts int64
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == "retry.attempts" {
			for _, point := range sum.DataPoints {
				attempts += point.Value
			}
		}
	}
	if attempts != 2 {
		log.Panicf("counted %d attempts", attempts)
	}
	fmt.Println("retryotel: counted", attempts, "attempts")
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
