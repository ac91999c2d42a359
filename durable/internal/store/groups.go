package store

import (
	"context"
	"time"
)

// Place is where an operation stands in its sequence. It is empty for one that
// has no sequence, or that ended without an attempt.
type Place string

// The places. A sequence that is open has one operation that is First, or else a Handover.
const (
	Behind    Place = "behind"
	First     Place = "first"
	Done      Place = "done"      // it ended after an attempt
	Overtaken Place = "overtaken" // it failed, and a later one that was Done has been pruned
)

// Sequences is the order of operations. Each sequence is named within its account.
type Sequences interface {
	// LockSequences waits for each lock, in an order that is the same for all
	// callers. It opens those that are not open, and returns them. The caller must
	// then Advance those, or give them a First.
	LockSequences(ctx context.Context, sequences []Group) (opened []Group, err error)

	// Advance takes open sequences that have no First. In each it makes the earliest
	// operation that is Behind the First, or closes the sequence if there is none. It
	// waits for no lock, and returns those in which it could do neither.
	Advance(ctx context.Context, sequences []Group, now time.Time) (stuck []Group, err error)

	// AddHandovers stores sequences that are to be advanced later.
	AddHandovers(ctx context.Context, handovers []Handover) error

	// TakeHandovers removes and returns up to limit that are due by now, and not locked.
	TakeHandovers(ctx context.Context, now time.Time, limit int) ([]Handover, error)

	// Fronts returns what each sequence waits for: its Handover, or one with no Due that names its First.
	Fronts(ctx context.Context, sequences []Group) (map[Group]Handover, error)

	// LockEarliest locks the earliest operation in a place, or returns nil if there is none.
	LockEarliest(ctx context.Context, sequence Group, place Place) (*Operation, error)

	// LockIdle locks the pending and blocked operations of an action that come before the one numbered seq.
	LockIdle(ctx context.Context, sequence Group, action string, seq int64) ([]Operation, error)

	// DoneAfter reports whether an operation beyond the one numbered seq is Done.
	DoneAfter(ctx context.Context, sequence Group, seq int64) (bool, error)

	// Overtake makes Overtaken the failed operations that come before the given number in each sequence.
	Overtake(ctx context.Context, before map[Group]int64) error
}

// Handover is a sequence whose First has ended.
type Handover struct {
	Sequence Group
	ID       string    // of the operation that was First
	Due      time.Time // when the next may start
}

// Workflows is the budgets that operations share. Each is named within its account.
type Workflows interface {
	// AddWorkflows stores those that are not stored yet.
	AddWorkflows(ctx context.Context, workflows []Workflow) error

	// ReadWorkflows returns those that exist.
	ReadWorkflows(ctx context.Context, names []Group, lock WorkflowLock) (map[Group]Workflow, error)

	// Spend adds to Used wherever the limit allows, and reports whether it did so
	// everywhere. A negative number gives attempts back.
	Spend(ctx context.Context, attempts map[Group]int) (bool, error)

	// EmptyWorkflows returns, in order, up to limit that have no operation, beyond the one named after.
	EmptyWorkflows(ctx context.Context, after Group, limit int) ([]Group, error)

	// DropWorkflows deletes those that have no operation, and no lock. It locks no others.
	DropWorkflows(ctx context.Context, names []Group) error
}

// Workflow is a stored workflow. A limit that is zero is none.
type Workflow struct {
	Group
	Attempts, Used int
	Deadline       time.Time
}

// WorkflowLock is the lock that ReadWorkflows takes.
type WorkflowLock uint8

// The locks.
const (
	NoLock      WorkflowLock = iota
	ToKeep                   // from being dropped; it holds up nobody who spends
	ToSpend                  // it waits for others who spend
	ToSpendFree              // it passes over those that others spend
)
