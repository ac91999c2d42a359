package inbox

import (
	"context"
	"fmt"
	"time"
)

// The results that HTTPConfig.Observe hears of, beside the codes of the problems.
const (
	resultRan      = "ran"
	resultReplayed = "replayed"
	resultKeyless  = "keyless"
)

func (m *middleware) observe(ctx context.Context, result string) {
	if m.cfg.Observe != nil {
		_ = m.in.protect(ctx, "HTTPConfig.Observe", func() { m.cfg.Observe(ctx, result) }) // it is logged
	}
}

// Measure calls report for the keys that are Uncertain and for those that are
// Running under a lease, over all accounts, with the longest time since one's
// UpdatedAt. It suits a metrics callback: its cost does not grow with the number
// of settled keys.
func (in *Inbox) Measure(ctx context.Context, report func(state string, count int64, oldest time.Duration)) error {
	for _, state := range []State{Uncertain, Running} {
		_, lease := state.stored()
		count, oldest, err := in.db.Inbox().CountOpen(ctx, in.now(), lease)
		if err != nil {
			return fmt.Errorf("inbox: count: %w", err)
		}
		_ = in.protect(ctx, "Measure's report", func() { report(string(state), count, oldest) }) // it is logged
	}
	return nil
}
