package sqlite

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/upkeep"
)

// A process's connections to one file share its locks, and one mapping of its -shm.
// A guest, which is a connection that leaves no trace, spoils both for a writer: the
// mapping that it makes is read-only, and closing one that took no locks drops those
// of the others. So a file has guests or writable stores, and never both.
var users = fileUsers{guests: map[string]int{}, stores: map[string]int{}}

// fileUsers counts by path, with symbolic links resolved.
type fileUsers struct {
	mu             sync.Mutex
	guests, stores map[string]int
}

// addGuest fails if the file has a writable store.
func (u *fileUsers) addGuest(path string) (leave func(), ok bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stores[path] > 0 {
		return nil, false
	}
	return u.add(u.guests, path), true
}

// addStore keeps new guests out, and waits for the others to leave.
func (u *fileUsers) addStore(ctx context.Context, path string) (leave func(), _ error) {
	u.mu.Lock()
	leave = u.add(u.stores, path)
	u.mu.Unlock()
	for deadline := time.Now().Add(busyTimeout); u.hasGuests(path); {
		if time.Now().After(deadline) || !upkeep.Sleep(ctx, tick) {
			leave()
			return nil, errors.Join(retry.Transient(errors.New("a read of this process, through OpenReadOnly, has not ended")), ctx.Err())
		}
	}
	return leave, nil
}

func (u *fileUsers) hasGuests(path string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.guests[path] > 0
}

// add needs u.mu held.
func (u *fileUsers) add(counts map[string]int, path string) (leave func()) {
	counts[path]++
	return sync.OnceFunc(func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if counts[path]--; counts[path] == 0 {
			delete(counts, path)
		}
	})
}
