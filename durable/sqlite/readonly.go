package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"os"
	"runtime"
	"time"

	"modernc.org/sqlite"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/upkeep"
)

func readOnlyPool(path string) (*sql.DB, error) {
	pool := sql.OpenDB(readOnlyFile(path))
	pool.SetMaxIdleConns(0) // so that each read finds out afresh whether a writer has come
	return pool, nil
}

// readOnlyFile connects to the file at a path without creating its -wal and -shm
// files. Even a read-only connection would, and if they belong to another user
// they lock the file's owner out.
type readOnlyFile string

func (f readOnlyFile) Connect(ctx context.Context) (driver.Conn, error) {
	settings := url.Values{"mode": {"ro"}}
	for {
		if f.stamp("-wal").exists && f.stamp("-shm").exists {
			settings.Set("readonly_shm", "1")
			return f.Driver().Open(dataSource(string(f), settings))
		}
		// Nobody has it open, and there are no locks to take. A change must show in the stamps.
		file, log := f.stamp(""), f.stamp("-wal")
		if file.fresh() || log.fresh() {
			if !upkeep.Sleep(ctx, tick) {
				return nil, ctx.Err()
			}
			continue
		}
		if log.size == 0 { // all of it is in the one file
			settings.Set("immutable", "1")
			return f.watch(settings, func() bool { return f.stamp("") == file })
		}
		// A copy that includes the log, whose index must then be built in memory.
		settings.Set("vfs", locklessVFS())
		settings.Add("_pragma", "locking_mode(EXCLUSIVE)")
		return f.watch(settings, func() bool { return f.stamp("") == file && f.stamp("-wal") == log })
	}
}

func (readOnlyFile) Driver() driver.Driver { return new(sqlite.Driver) }

func locklessVFS() string {
	if runtime.GOOS == "windows" {
		return "win32-none"
	}
	return "unix-none"
}

// A stamp tells one content of a file from the next.
type stamp struct {
	exists         bool
	size, modified int64
}

func (f readOnlyFile) stamp(suffix string) stamp {
	info, err := os.Stat(string(f) + suffix)
	if err != nil {
		return stamp{}
	}
	return stamp{true, info.Size(), info.ModTime().UnixNano()}
}

// tick is longer than a step of the clock that file systems go by.
const tick = 20 * time.Millisecond

// fresh reports whether another write could still leave the same stamp.
func (s stamp) fresh() bool { return time.Since(time.Unix(0, s.modified)).Abs() < tick }

// watch returns a connection whose reads fail once unchanged is false.
func (f readOnlyFile) watch(settings url.Values, unchanged watcher) (driver.Conn, error) {
	plain, err := f.Driver().Open(dataSource(string(f), settings))
	if err != nil {
		return nil, err
	}
	full, err := as[readingConn](plain)
	if err != nil {
		return nil, err
	}
	// Taking itself for the last user, it would delete the log when it closes.
	if _, err := full.FileControlPersistWAL("main", 1); err != nil {
		return nil, errors.Join(err, full.Close())
	}
	return watchedConn{full, unchanged}, nil
}

// A watcher reports whether the files are as they were when a connection opened.
type watcher func() bool

// check returns err, unless what was just read may be a mix of two states.
func (unchanged watcher) check(err error) error {
	if unchanged() {
		return err
	}
	return retry.Transient(errors.New("sqlite: a writer arrived and changed the file during this read; read again"))
}

// readingConn lacks the driver's QueryContext, so that every query is prepared.
type readingConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	sqlite.FileControl
}

type watchedConn struct {
	readingConn
	watcher
}

func (c watchedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	plain, err := c.readingConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, c.check(err)
	}
	full, err := as[driverStmt](plain)
	return watchedStmt{full, c.watcher}, err
}

type watchedStmt struct {
	driverStmt
	watcher
}

func (s watchedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	plain, err := s.driverStmt.QueryContext(ctx, args)
	if err != nil {
		return nil, s.check(err)
	}
	full, err := as[driverRows](plain)
	return watchedRows{full, s.watcher}, err
}

type driverRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeScanType
}

type watchedRows struct {
	driverRows
	watcher
}

func (r watchedRows) Next(dest []driver.Value) error { return r.check(r.driverRows.Next(dest)) }
