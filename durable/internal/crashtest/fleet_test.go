//go:build unix

package crashtest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryhttp"
)

// The actions that a fleet of workers runs.
const (
	notify = "notify" // keyed, in lanes and sequences
	ship   = "ship"   // likewise, but with no key, and completed by a report
	charge = "charge" // keyed, in workflows, with nested retries
)

const (
	fleetSize     = 4
	laneLimit     = 2
	workflowTotal = 12
	pausedTenant  = "paused"
)

// whileLocked outlasts a fleet that keeps SQLite's write lock busy: processes take no turns at it.
var whileLocked = retry.Policy{MaxAttempts: 10}

// A task is an operation's payload, and tells the receiver what to expect of it.
type task struct {
	Action, Tenant string // the tenant is its account and its lane
	Group          string // its sequence or its workflow
	N              int    // its place there, from 0
	NotBefore      time.Time
}

func (k task) lane() string  { return k.Action + "/" + k.Tenant }
func (k task) group() string { return k.lane() + "/" + k.Group }

func (k task) key() retry.Key { return retry.Key(fmt.Sprint(k.Group, "-", k.N)) }
func (k task) id() retry.Key  { return outbox.ID(k.Tenant, k.Action, k.key()) }

func (k task) item() outbox.Item[task] {
	item := outbox.Item[task]{Account: k.Tenant, Key: k.key(), Payload: k, NotBefore: k.NotBefore, Sequence: k.group()}
	if k.Action == charge {
		item.Sequence, item.Workflow = "", outbox.Workflow{Name: k.group(), Attempts: workflowTotal}
	}
	return item
}

// openFleet returns an outbox with the fleet's actions, and their queues.
func (p plan) openFleet(t *testing.T, store outbox.Store) (*outbox.Outbox, map[string]*outbox.Queue[task]) {
	t.Helper()
	o, err := outbox.New(store, outbox.Config{Workers: 8, Lease: p.Lease, PollInterval: 20 * time.Millisecond})
	require.NoError(t, err)
	policy := retry.Policy{Backoff: retry.Constant(10 * time.Millisecond), AttemptTimeout: patience}
	through := func(transport http.RoundTripper) func(context.Context, outbox.Operation[task]) (outbox.Receipt, error) {
		return func(ctx context.Context, op outbox.Operation[task]) (outbox.Receipt, error) {
			return p.send(ctx, &http.Client{Transport: transport}, op.Payload)
		}
	}
	byTenant := func(op outbox.Operation[task]) string { return op.Account }

	queues := map[string]*outbox.Queue[task]{}
	for _, a := range []outbox.Action[task]{
		{Name: notify, Lane: byTenant, LaneLimit: laneLimit, KeyRetention: time.Hour, Send: through(&retryhttp.Guard{AddKey: true})},
		{Name: ship, Lane: byTenant, LaneLimit: laneLimit, Callback: true, Send: through(&retryhttp.Guard{})},
		{Name: charge, KeyRetention: time.Hour, Send: through(&retryhttp.Transport{AddKey: true, Policy: policy})},
	} {
		a.Policy = policy
		queues[a.Name], err = outbox.Register(o, a)
		require.NoError(t, err)
	}
	return o, queues
}

func (p plan) send(ctx context.Context, client *http.Client, k task) (outbox.Receipt, error) {
	content, err := json.Marshal(k)
	if err != nil {
		return outbox.Receipt{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL, bytes.NewReader(content))
	if err != nil {
		return outbox.Receipt{}, err
	}
	req.Header.Set("Worker", p.Name)
	resp, err := client.Do(req)
	if err != nil {
		return outbox.Receipt{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusAccepted {
		return outbox.Receipt{Progress: outbox.InProgress}, nil
	}
	return outbox.Receipt{}, retryhttp.CheckWrite(resp)
}

// fleetTasks returns six operations in each of four groups, for each action and tenant.
func fleetTasks() (tasks []task) {
	later := time.Now().Add(3 * time.Second).Truncate(time.Millisecond)
	for _, action := range []string{notify, ship, charge} {
		for _, tenant := range []string{"a", "b", "c", "d", pausedTenant} {
			for group := range 4 {
				for n := range 6 {
					k := task{Action: action, Tenant: tenant, Group: fmt.Sprint("g", group), N: n}
					if group == 0 && n == 2 {
						k.NotBefore = later
					}
					tasks = append(tasks, k)
				}
			}
		}
	}
	return tasks
}

func TestAFleetKeepsOrderAndLimitsWhileItsWorkersAreKilled(t *testing.T) {
	var group sync.WaitGroup
	defer group.Wait()
	for store, open := range map[string]func(testing.TB) storetest.Backend{"sqlite": storetest.SQLite, "postgres": storetest.Postgres} {
		sideBySide(t, &group, store, func(t *testing.T) { killAFleet(t, open(t)) })
	}
}

func killAFleet(t *testing.T, b storetest.Backend) {
	ctx, r := t.Context(), newReferee(t, b.DB)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	p := plan{Fleet: true, Source: b.Source, URL: server.URL, Lease: 5 * time.Second}
	box, queues := p.openFleet(t, b.Store)
	r.queues = queues

	pause := outbox.Pause{Action: notify, Accounts: outbox.Accounts(pausedTenant), By: "on-call", Why: "a test"}
	require.NoError(t, box.Pause(ctx, pause))
	tasks, byID := fleetTasks(), map[retry.Key]task{}
	tx, err := b.DB.BeginTx(ctx, nil)
	require.NoError(t, err)
	for _, k := range tasks {
		byID[k.id()] = k
		_, err := queues[k.Action].EnqueueMany(ctx, tx, k.item())
		require.NoError(t, err)
	}
	require.NoError(t, tx.Commit())

	list := func(states ...outbox.State) []outbox.Record {
		page, err := box.List(ctx, outbox.AllAccounts(), outbox.Filter{States: states, Limit: len(tasks)})
		require.NoError(t, err)
		return page.Records
	}
	started, mostEnded := 0, 0
	for lastProgress := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		for ; started < fleetSize+r.killed(); started++ {
			p.Name = fmt.Sprint("worker ", started)
			r.employ(p.Name, p.start(t))
		}
		if r.endPause() {
			require.NoError(t, whileLocked.Do(ctx, retry.Idempotent(func(ctx context.Context) error { return box.Unpause(ctx, pause) })))
		}
		ended := len(list(outbox.Succeeded, outbox.Failed))
		for _, record := range list(outbox.Accepted, outbox.Uncertain) {
			if record.Action == ship {
				r.report(byID[record.ID])
			} else {
				ended++ // a charge whose workflow is spent
			}
		}
		if ended == len(tasks) {
			break
		}
		if ended > mostEnded {
			mostEnded, lastProgress = ended, time.Now()
		}
		if time.Since(lastProgress) > patience {
			require.FailNow(t, "operations are forgotten", "%+v", list(outbox.Pending, outbox.Sending, outbox.Blocked))
		}
	}

	records := make([]outbox.Record, len(tasks))
	for i, k := range tasks {
		records[i], err = queues[k.Action].Get(ctx, k.Tenant, k.key())
		require.NoError(t, err)
	}
	r.compare(tasks, records, p.Lease)
	assert.Equal(t, len(killPoints), r.killed())
}
