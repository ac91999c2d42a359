package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// relayAddress, if it is set, is dialled in place of PostgreSQL.
var relayAddress string

// addLatency puts a relay before PostgreSQL. It has a process of its own, so that
// it does not queue behind the workers' goroutines, or show in their profile.
func (b bench) addLatency(ctx context.Context, latency time.Duration) (remove func()) {
	direct := roundTrips(ctx)
	relay := spawn(ctx, errand{Task: "relay", Latency: latency})
	relayAddress = relay.line()
	b.printf("round trip, µs", "%v through the relay, and %v without", roundTrips(ctx), direct)
	return func() { relayAddress = ""; relay.end() }
}

func roundTrips(ctx context.Context) (times sample) {
	db := connect(ctx, "public", 1)
	defer db.pool.Close()
	conn := must(db.pool.Acquire(ctx))
	defer conn.Release()
	for range 101 {
		began := time.Now()
		check(conn.Ping(ctx))
		times = append(times, float64(time.Since(began).Microseconds()))
	}
	return times
}

// relay prints a loopback address, and passes its connections on to PostgreSQL. The
// replies bear the whole latency, since a sleep of less than 1ms tends to take 1ms.
func (e errand) relay(context.Context) {
	config := must(pgconn.ParseConfig(os.Getenv("RETRY_TEST_POSTGRES")))
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	go func() {
		for {
			client, server := must(listener.Accept()), must(net.Dial(network, address))
			go func() { _, _ = io.Copy(server, client); server.Close() }()
			go func() { copyLate(client, server, e.Latency); client.Close() }()
		}
	}()
	must(io.Copy(io.Discard, os.Stdin))
}

// copyLate writes each piece at latency after it was read. It reads on meanwhile, so delays overlap.
func copyLate(to io.Writer, from io.Reader, latency time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1<<14)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if n > 0 {
				pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(latency)}
			}
			if err != nil {
				return
			}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // a client that has gone ends the reading too
	}
}
