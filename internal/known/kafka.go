package known

import (
	"errors"
	"io"
	"slices"
)

// kafkaRetriable are the protocol's codes for a leader, coordinator, replica, session
// or topic that is moving or out of reach. Sarama marks none, and kafka-go not all.
var kafkaRetriable = []int{
	2, 3, 5, 6, 7, 8, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80, 83, 84, 88, 100, 103, 106, 122, 123, 133,
}

const kafkaQuotaExceeded = 89

// saramaPassing begin Sarama's own errors for a cluster that it cannot reach, or whose layout has changed.
var saramaPassing = []string{
	"kafka: client has run out of available brokers", "kafka: broker not connected", "kafka: broker for ID is not found",
	"kafka: controller is not available", "kafka: response did not contain all the expected",
}

// kafkaFailure knows kafka-go and Sarama. franz-go's errors have a Retriable
// field, which saysRetryable reads.
//
//nolint:errorlint // one link at a time
func kafkaFailure(l link) Failure {
	e, kafkaGo := l.err.(interface {
		Title() string
		Temporary() bool
	})
	switch coded := kafkaGo || l.v.CanInt() && l.v.Type().Name() == "KError"; {
	case coded && l.number() == kafkaQuotaExceeded:
		return Failure{Kind: Overloaded}
	case coded && slices.Contains(kafkaRetriable, l.number()), kafkaGo && e.Temporary():
		return passing
	case hasPrefix(l.text, saramaPassing), l.shape.named("sentinelError") && hasPrefix(l.err.Error(), saramaPassing):
		return passing
	case l.shape.named("ProducerError"), l.shape.named("ConsumerError"):
		if errors.Unwrap(l.err) == io.EOF { // the broker hung up
			return passing
		}
	}
	return Failure{}
}
