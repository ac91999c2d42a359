package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryhttp"
)

const account = "shop"

type order struct {
	ID   string `json:"id"`
	Item string `json:"item"`
}

// item returns an operation for the order. Each action has its own keys, so the order's ID serves for all.
func (o order) item(w outbox.Workflow) outbox.Item[order] {
	return outbox.Item[order]{Account: account, Key: retry.Key(o.ID), Payload: o, Workflow: w}
}

// shop charges for an order and then ships it, or else gives the money back.
type shop struct {
	db  *sql.DB
	box *outbox.Outbox

	charges, shipments, refunds *outbox.Queue[order]
}

func (s *shop) register(partners string) error {
	action := func(name string) outbox.Action[order] {
		return outbox.Action[order]{
			Name:         name,
			Policy:       retry.Policy{Backoff: retry.Constant(20 * time.Millisecond)},
			KeyRetention: 24 * time.Hour,
			Send: func(ctx context.Context, op outbox.Operation[order]) (outbox.Receipt, error) {
				return post(ctx, partners+"/"+name, op.Payload)
			},
		}
	}
	charge, ship, refund := action("charge"), action("ship"), action("refund")

	// Each step is enqueued in the transaction that settles the one before, so no crash comes between them.
	charge.OnSettle = func(ctx context.Context, tx outbox.Tx, op outbox.Operation[order], r outbox.Record) error {
		if r.State != outbox.Succeeded {
			return nil
		}
		_, err := s.shipments.EnqueueMany(ctx, tx, op.Payload.item(r.Workflow))
		return err
	}
	ship.Callback = true
	ship.OnSettle = func(ctx context.Context, tx outbox.Tx, op outbox.Operation[order], r outbox.Record) error {
		if r.State == outbox.Succeeded {
			return nil
		}
		// The refund is outside the workflow, whose budget may be what ran out.
		_, err := s.refunds.Enqueue(ctx, tx, op.Account, op.Key, op.Payload)
		return err
	}

	var errs [3]error
	s.charges, errs[0] = outbox.Register(s.box, charge)
	s.shipments, errs[1] = outbox.Register(s.box, ship)
	s.refunds, errs[2] = outbox.Register(s.box, refund)
	return errors.Join(errs[:]...)
}

// checkOut starts an order, with one budget for its charge and its shipment.
func (s *shop) checkOut(ctx context.Context, o order) error {
	budget := outbox.Workflow{Name: o.ID, Attempts: 6, Deadline: time.Now().Add(time.Hour)}
	return s.transact(ctx, func(tx *sql.Tx) error {
		_, err := s.charges.EnqueueMany(ctx, tx, o.item(budget))
		return err
	})
}

// notice is the carrier's callback.
type notice struct {
	Key      retry.Key `json:"key"` // the Idempotency-Key that it got, which is the operation's ID
	Declined bool      `json:"declined"`
}

// onNotice takes the carrier's callback. A real one checks the carrier's signature first.
func (s *shop) onNotice(w http.ResponseWriter, r *http.Request) {
	var n notice
	if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	receipt := outbox.Receipt{Progress: outbox.Completed}
	if n.Declined {
		receipt.Progress = outbox.Declined
	}
	err := s.transact(r.Context(), func(tx *sql.Tx) error {
		_, err := s.shipments.Report(r.Context(), tx, outbox.Accounts(account), n.Key, receipt)
		return err
	})
	switch {
	case errors.Is(err, outbox.ErrNotFound), errors.Is(err, outbox.ErrNotAllowed): // no shipment that the carrier was given
		w.WriteHeader(http.StatusNotFound)
	case err != nil:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (s *shop) transact(ctx context.Context, write func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := write(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

var client = &http.Client{Transport: &retryhttp.Guard{AddKey: true}}

// post sends value as JSON, and turns the response into a receipt.
func post[T order | notice](ctx context.Context, url string, value T) (outbox.Receipt, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return outbox.Receipt{}, retry.Rejected(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return outbox.Receipt{}, retry.Rejected(err)
	}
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
