package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

// inbox implements store.Inbox.
type inbox struct{ sqldb.Inbox }

// Take asks for an advisory lock first, because the insert would wait for a
// transaction that holds the same key. Such locks are shared by all the schemas
// of a database, so this one is mixed with the table's identity. Every release
// must compute the same number.
func (in inbox) Take(ctx context.Context, now time.Time, c store.Claim, idle time.Duration) (bool, error) {
	sum := sha256.Sum256([]byte(c.Account + "\x00" + c.Key))
	lock := int64(binary.BigEndian.Uint64(sum[:]) >> 1)
	return in.TakeIf(ctx, now, c, "pg_try_advisory_xact_lock($8::bigint # $9::text::regclass::oid::bigint) AND "+safeguards("$10")+" IS NOT NULL",
		lock, in.Qualify("{schema}.retry_inbox"), milliseconds(idle))
}
