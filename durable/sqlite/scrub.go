package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/upkeep"
)

const (
	// scrubPatience is how long Scrub gives readers to end.
	scrubPatience = 2 * time.Second

	// scrubTurn is how long it keeps writers out at a time.
	scrubTurn = 100 * time.Millisecond
)

var errLogInUse = errors.New("sqlite: a long reader or writer keeps the write-ahead log in use")

// Scrub empties the log into the file. Deleting has overwritten the bytes with
// zeros, but the log has earlier versions of each page, and the file may have one.
func (db *database) Scrub(ctx context.Context) error {
	patient, cancel := context.WithTimeout(ctx, scrubPatience)
	defer cancel()
	return upkeep.Repeat(patient, retry.Constant(scrubTurn), func() error {
		pooled, err := db.pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer pooled.Close()
		return pooled.Raw(func(driverConn any) error {
			if c, writable := driverConn.(*conn); writable {
				return c.emptyLog(ctx)
			}
			return nil
		})
	})
}

func (c *conn) emptyLog(ctx context.Context) error {
	if err := c.connector.writeLock.enter(ctx); err != nil {
		return err
	}
	defer c.connector.writeLock.leave()
	if err := c.ready(ctx); err != nil {
		return err
	}
	usual, err := c.pragma("busy_timeout")
	if err != nil {
		return err
	}
	_, shortened := c.pragma("busy_timeout = %d", scrubTurn.Milliseconds())
	busy, err := c.pragma("wal_checkpoint(TRUNCATE)")
	if _, restored := c.pragma("busy_timeout = %d", usual); busy == 0 {
		return errors.Join(shortened, err, restored)
	}
	return errLogInUse
}
