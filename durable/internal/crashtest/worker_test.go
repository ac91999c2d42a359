//go:build unix

package crashtest_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryhttp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds a wait for something that should take a few seconds.
const patience = 90 * time.Second

// The kinds of receiver.
const (
	keepsKeys     = "keeps keys"
	offersLookup  = "offers a lookup"
	offersNothing = "offers nothing"
)

// The points at which a worker can be stopped.
const (
	beforeDispatch     = "before dispatch"
	duringTransmission = "during transmission"
	afterRemoteSuccess = "after remote success"
	beforeAcknowledged = "before the local acknowledgement"
)

// What a Send may do that forbids a repeat, whatever its receiver offers.
const (
	makesUpAKey = "makes up a key" // as stripe-go does when it is given none
	commits     = "commits"
)

const body = "revision 12 of article 84"

// plan is what a worker process is to do.
type plan struct {
	Source, URL, Receiver string
	Name                  string // sent with each request
	StopAt                string // the point at which it tells the receiver, and hangs
	Unsafe                string // makesUpAKey, commits or empty
	NoHook                bool   // so that results are stored in batches
	Fleet                 bool   // it runs the actions of openFleet
	Attempts              int
	Lease, Timeout        time.Duration
}

// open returns the outbox that p describes.
func (p plan) open(t *testing.T, store outbox.Store, logger *slog.Logger) (*outbox.Outbox, *outbox.Queue[string]) {
	t.Helper()
	const workers = 10 // of which the one account gets eight
	o, err := outbox.New(store, outbox.Config{Workers: workers, Lease: cmp.Or(p.Lease, time.Second), PollInterval: 20 * time.Millisecond, Logger: logger})
	require.NoError(t, err)
	base := new(http.Transport)
	t.Cleanup(base.CloseIdleConnections)
	policy := retry.Policy{Backoff: retry.Constant(10 * time.Millisecond)}
	client := &http.Client{Transport: &retryhttp.Transport{Base: base, AddKey: p.Receiver == keepsKeys, Policy: policy}}
	policy.MaxAttempts, policy.AttemptTimeout = p.Attempts, p.Timeout

	reach := func(point string) {
		if point != p.StopAt {
			return
		}
		if resp, err := http.Get(p.URL + "/stopped"); err == nil {
			resp.Body.Close()
		}
		time.Sleep(patience)
	}
	do := func(ctx context.Context, method string, id retry.Key, content io.Reader) error {
		req, err := http.NewRequestWithContext(ctx, method, p.URL+"/posts/"+string(id), content)
		if err != nil {
			return err
		}
		req.Header.Set("Worker", p.Name)
		if p.Unsafe == makesUpAKey {
			req.Header.Set("Idempotency-Key", string(retry.NewKey()))
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return retryhttp.CheckWrite(resp)
	}

	a := outbox.Action[string]{
		Name: "publish", Policy: policy, SettlingTime: 500 * time.Millisecond,
		Send: func(ctx context.Context, op outbox.Operation[string]) (outbox.Receipt, error) {
			reach(beforeDispatch)
			if p.Unsafe == commits {
				if err := retry.Commit(ctx); err != nil {
					return outbox.Receipt{}, err
				}
			}
			var content io.Reader = strings.NewReader(op.Payload)
			if p.StopAt == duringTransmission {
				content = io.MultiReader(strings.NewReader(op.Payload[:8]), stuck{})
			}
			return outbox.Receipt{Reference: p.Name}, do(ctx, http.MethodPost, op.ID, content)
		},
		OnSettle: func(ctx context.Context, tx outbox.Tx, op outbox.Operation[string], _ outbox.Record) error {
			err := insertSettled(ctx, tx, op.ID)
			reach(beforeAcknowledged) // with the transaction open
			return err
		},
	}
	switch p.Receiver {
	case keepsKeys:
		a.KeyRetention = time.Hour
	case offersLookup:
		a.Lookup = func(ctx context.Context, op outbox.Operation[string]) (retry.Effect, outbox.Receipt, error) {
			err := do(ctx, http.MethodGet, op.ID, nil)
			if e, ok := errors.AsType[*retry.StatusError](err); ok && e.Code == http.StatusNotFound {
				return retry.EffectNone, outbox.Receipt{}, nil
			}
			return retry.EffectApplied, outbox.Receipt{}, err
		}
	}
	if p.NoHook {
		a.OnSettle = nil
	}
	q, err := outbox.Register(o, a)
	require.NoError(t, err)
	return o, q
}

// stuck is a body that never ends.
type stuck struct{}

func (stuck) Read([]byte) (int, error) {
	time.Sleep(patience)
	return 0, io.ErrUnexpectedEOF
}

// TestWorkerProcess is the main function of a worker. It ends with its standard input.
func TestWorkerProcess(t *testing.T) {
	text := os.Getenv("CRASHTEST_PLAN")
	if text == "" {
		return
	}
	var p plan
	require.NoError(t, json.Unmarshal([]byte(text), &p))
	var o *outbox.Outbox
	if store := storetest.Open(t, p.Source).Store; p.Fleet {
		o, _ = p.openFleet(t, store)
	} else {
		o, _ = p.open(t, store, nil)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the test that started it has died
	}()
	require.NoError(t, o.Run(t.Context()))
}

type worker struct {
	*os.Process
	kill func()
}

// start runs p in a process of its own, until it is killed or the test ends.
func (p plan) start(t *testing.T) worker {
	t.Helper()
	text, err := json.Marshal(p)
	require.NoError(t, err)
	var output bytes.Buffer
	cmd := exec.Command(os.Args[0], "-test.run=^TestWorkerProcess$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "CRASHTEST_PLAN="+string(text)), &output, &output
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	kill := sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // SIGKILL
		_ = cmd.Wait()
	})
	t.Cleanup(func() {
		if kill(); t.Failed() || strings.Contains(output.String(), "DATA RACE") {
			t.Errorf("worker %q wrote:\n%s", p.Name, &output)
		}
	})
	return worker{cmd.Process, kill}
}
