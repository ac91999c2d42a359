package adapter_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// Client speaks a toy protocol. A request is one line, "VERB name key", and so is
// its reply: "OK value", "BUSY duration", "NO why" or "DOWN why".
type Client struct {
	Address string
	Policy  retry.Policy
}

// Call sends one request, with retries. GET reads, SET is idempotent, and any
// other verb is a write that the server drops repeats of if it has a key.
func (c Client) Call(ctx context.Context, verb, name string, key retry.Key) (value string, err error) {
	line := fmt.Sprintln(verb, name, key)
	r := adapter.Request{Method: verb, Target: c.Address + "/" + name, Key: key, Digest: func() string { return line }}
	switch {
	case verb == "GET":
		r.Kind = adapter.Read
	case verb == "SET":
		r.Kind = adapter.Idempotent
	case key != "":
		r.Kind = adapter.Keyed
	}
	err = adapter.Do(ctx, c.Policy, r, func(ctx context.Context) (err error) {
		value, err = c.send(ctx, line)
		return err
	})
	return value, err
}

// send makes one attempt. Its error says whether a retry is useful, and what may have happened.
func (c Client) send(ctx context.Context, line string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address)
	if err != nil {
		return "", retry.NotSent(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	_, _ = fmt.Fprint(conn, line) // a failure shows in the read
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return "", retry.Transient(fmt.Errorf("no reply: %w", err))
	}
	word, rest, _ := strings.Cut(strings.TrimSpace(reply), " ")
	switch failure := errors.New(strings.TrimSpace(reply)); word {
	case "OK":
		return rest, nil
	case "BUSY":
		wait, _ := time.ParseDuration(rest)
		return "", retry.Mark(failure, retry.Verdict{Class: retry.ClassThrottled, Effect: retry.EffectNone, After: wait})
	case "DOWN": // the server's own dependency is, and it has retried that already
		return "", &adapter.SendError{Err: retry.Transient(failure), Signals: adapter.Signals{Exhausted: true}}
	default:
		return "", retry.Rejected(failure)
	}
}

// An adapter for a toy protocol gets the rules that HTTP and gRPC have.
func Example() {
	server := startToyServer()
	defer server.stop()
	ctx, client := context.Background(), Client{Address: server.address, Policy: retry.Policy{Backoff: retry.Constant(0)}}

	// A write with a key is repeated after its reply is lost.
	server.play(lostReply, "BUSY 1ms", "OK 41")
	value, err := client.Call(ctx, "ADD", "stock", "order-42")
	fmt.Println(server.received(), value, err)

	// One without is not, even by a careless loop inside an op.
	server.play(lostReply, "OK 42")
	_, err = retry.SendOnce(ctx, retry.Policy{}, func(ctx context.Context) (value string, err error) {
		for range 3 {
			if value, err = client.Call(ctx, "ADD", "stock", ""); err == nil {
				break
			}
		}
		return value, err
	})
	fmt.Println(server.received(), errors.Is(err, retry.ErrUncertain))

	// Layers do not multiply.
	server.play(lostReply)
	_, err = retry.Get(ctx, client.Policy, func(ctx context.Context) (string, error) { return client.Call(ctx, "GET", "stock", "") })
	fmt.Println(server.received(), err)

	// Nor do services.
	server.play("DOWN no database")
	_, err = client.Call(ctx, "GET", "stock", "")
	fmt.Println(server.received(), err)

	// Output:
	// 3 41 <nil>
	// 1 true
	// 3 retry: gave up after 3 attempts: no reply: EOF; try again later
	// 1 retry: gave up after 1 attempt: DOWN no database; try again later
}
