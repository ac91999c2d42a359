package main

import "context"

type noop struct {
	N    int
	Lane string `json:",omitempty"`
}

func (noop) Kind() string { return "noop" }

// An enqueuer adds the operation numbered n.
type enqueuer func(tx any, n int)

// A loader adds the operations numbered from up to to, with one call.
type loader func(tx any, from, to int)

// contender is a queue under measurement.
type contender struct {
	*database
	enqueue enqueuer // with the settings that are quickest for enqueueing
	beside  enqueuer // through the client that runs the workers
	apart   enqueuer // through another, as another process would
	batch   loader   // it returns the records to its caller
	load    loader   // the quickest way to a backlog; not timed
	start   func(work func()) (stop func())
	idle    func() bool // whether the result of all work so far is stored
}

// An opener sets a contender up on a database.
type opener func(context.Context, *database) contender

// The names of the sides.
const (
	ours        = "outbox"
	plainRiver  = "River"
	uniqueRiver = "River, unique"
)

var sides = []string{ours, plainRiver, uniqueRiver}

// openerOf returns the opener of the named side.
func openerOf(side string, workers int) opener {
	if side == ours {
		return tuned(workers, inAccounts(100)).contender
	}
	return riverSetup{workers, side == uniqueRiver}.contender
}
