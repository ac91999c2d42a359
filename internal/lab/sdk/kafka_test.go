package sdk_test

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// retriedIfSafe checks that an idempotent op survives a call that fails once, and that
// an at-most-once op does not repeat it. Prepare makes such a call.
func retriedIfSafe(t *testing.T, prepare func() func(context.Context) error) {
	t.Helper()
	p := retry.Policy{Clock: retrytest.NewClock()}
	var attempts int
	counted := func(run func(context.Context) error) func(context.Context) error {
		attempts = 0
		return func(ctx context.Context) error { attempts++; return run(ctx) }
	}
	assert.NoError(t, p.Do(t.Context(), retry.Idempotent(counted(prepare()))))
	assert.Equal(t, 2, attempts)
	assert.ErrorIs(t, p.Do(t.Context(), retry.AtMostOnce(counted(prepare()))), retry.ErrUncertain)
	assert.Equal(t, 1, attempts)
}

// listen serves connections on loopback until the test ends.
func listen(t *testing.T, serve func(net.Conn)) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { acceptAll(listener, serve) })
	t.Cleanup(func() { listener.Close(); wg.Wait() })
	return listener.Addr().String()
}

func impatientSarama() *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes, config.Producer.Partitioner = true, sarama.NewManualPartitioner
	config.Producer.Retry.Max, config.Metadata.Retry.Max = 0, 0
	return config
}

// halfBroken is a broker with two partitions. The second answers writes with code until it is mended.
func halfBroken(t *testing.T, code sarama.KError) (broker *sarama.MockBroker, mend func()) {
	t.Helper()
	broker = sarama.NewMockBroker(t, 1)
	t.Cleanup(broker.Close)
	answer := func(code sarama.KError) {
		broker.SetHandlerByMap(map[string]sarama.MockResponse{
			"ApiVersionsRequest": sarama.NewMockApiVersionsResponse(t).SetApiKeys([]sarama.ApiVersionsResponseKey{
				{ApiKey: 0, MaxVersion: 7}, {ApiKey: 3, MaxVersion: 7}, {ApiKey: 18, MaxVersion: 3},
			}),
			"MetadataRequest": sarama.NewMockMetadataResponse(t).SetBroker(broker.Addr(), 1).SetController(1).SetLeader("orders", 0, 1).SetLeader("orders", 1, 1),
			"ProduceRequest":  sarama.NewMockProduceResponse(t).SetError("orders", 1, code),
		})
	}
	answer(code)
	return broker, func() { answer(sarama.ErrNoError) }
}

func TestSaramaFailsHalfOfABatch(t *testing.T) {
	retriedIfSafe(t, func() func(context.Context) error {
		broker, mend := halfBroken(t, sarama.ErrFencedLeaderEpoch)
		producer, err := sarama.NewSyncProducer([]string{broker.Addr()}, impatientSarama())
		require.NoError(t, err)
		t.Cleanup(func() { producer.Close() })
		return func(context.Context) error {
			defer mend()
			err := producer.SendMessages([]*sarama.ProducerMessage{{Topic: "orders"}, {Topic: "orders", Partition: 1}})
			assert.True(t, err == nil || is[sarama.ProducerErrors](err), err)
			return err
		}
	})
}

func TestKafkaGoFailsHalfOfABatch(t *testing.T) {
	retriedIfSafe(t, func() func(context.Context) error {
		broker, mend := halfBroken(t, sarama.ErrNotLeaderForPartition)
		transport := &kafka.Transport{}
		writer := &kafka.Writer{
			Addr: kafka.TCP(broker.Addr()), Transport: transport, Topic: "orders", RequiredAcks: kafka.RequireOne,
			MaxAttempts: 1, BatchTimeout: time.Millisecond,
		}
		t.Cleanup(func() { writer.Close(); transport.CloseIdleConnections() })
		return func(ctx context.Context) error {
			defer mend()
			err := writer.WriteMessages(ctx, kafka.Message{Value: []byte("one")}, kafka.Message{Value: []byte("two")})
			assert.True(t, err == nil || is[kafka.WriteErrors](err), err)
			return err
		}
	})
}

func TestSaramaRunsOutOfBrokers(t *testing.T) {
	hangsUp := listen(t, func(conn net.Conn) {
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
	_, err := sarama.NewClient([]string{hangsUp}, impatientSarama())
	require.ErrorIs(t, err, sarama.ErrOutOfBrokers)
	for _, err := range []error{err, sarama.ErrOutOfBrokers, sarama.Wrap(sarama.ErrOutOfBrokers), sarama.ErrNotConnected} {
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(err), err)
	}
	assert.Zero(t, retry.Classify(sarama.ErrClosedClient))
}

func TestEveryKafkaClientRetriesWhatFranzGoMarks(t *testing.T) {
	for code := range int16(140) {
		if kerr.IsRetriable(kerr.ErrorForCode(code)) {
			for _, err := range []error{sarama.KError(code), kafka.Error(code)} {
				assert.Contains(t, []retry.Verdict{{Class: retry.ClassTransient}, {Class: retry.ClassThrottled}}, retry.Classify(err), "%T %d", err, code)
			}
		}
	}
}
