package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"time"

	"modernc.org/sqlite"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/upkeep"
)

func readOnlyPool(_ context.Context, path string) (*sql.DB, error) {
	pool := sql.OpenDB(readOnlyFile(path))
	pool.SetMaxIdleConns(0) // so that each read finds out afresh whether a writer has come
	return pool, nil
}

// readOnlyFile connects to the file at a path without creating its -wal and -shm
// files. Even a read-only connection would, and if they belong to another user
// they lock the file's owner out.
type readOnlyFile string

func (f readOnlyFile) Connect(ctx context.Context) (driver.Conn, error) {
	for deadline := time.Now().Add(busyTimeout); ; {
		c, err := f.open(ctx)
		if !errors.Is(err, errChanging) || time.Now().After(deadline) {
			return c, err
		}
		if !upkeep.Sleep(ctx, tick) {
			return nil, ctx.Err()
		}
	}
}

var errChanging = retry.Transient(errors.New("sqlite: a writer is changing the file; read again"))

func (f readOnlyFile) open(ctx context.Context) (driver.Conn, error) {
	settings := url.Values{"mode": {"ro"}}
	leave, alone := users.addGuest(string(f))
	if !alone { // this process writes to the file, and so may create the other two
		return f.Driver().Open(dataSource(string(f), settings))
	}
	unchanged, err := f.leaveNoTrace(settings)
	if err != nil {
		leave()
		return nil, err
	}
	c := &guest{watcher: unchanged, leave: leave}
	plain, err := f.Driver().Open(dataSource(string(f), settings))
	if err == nil {
		c.readingConn, err = as[readingConn](plain)
	}
	if err != nil {
		leave()
		return nil, err
	}
	// If it took itself for the last user, it would delete the log when it closes.
	if _, err = c.FileControlPersistWAL("main", 1); err == nil && unchanged == nil {
		err = f.join(ctx, c)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// leaveNoTrace adds the settings that suit the files as they are. It returns a watcher if those take no locks.
func (f readOnlyFile) leaveNoTrace(settings url.Values) (watcher, error) {
	if f.inUse() {
		settings.Set("readonly_shm", "1")
		return nil, nil
	}
	// Nobody has it open, and there are no locks to take. A change must show in the stamps.
	switch file, log := f.stamp(""), f.stamp("-wal"); {
	case file.fresh() || log.fresh():
		return nil, errChanging
	case log.size == 0: // all of it is in the one file
		settings.Set("immutable", "1")
		return func() bool { return f.stamp("") == file }, nil
	default: // a copy that includes the log, whose index must then be built in memory
		settings.Set("vfs", locklessVFS())
		settings.Add("_pragma", "locking_mode(EXCLUSIVE)")
		return func() bool { return f.stamp("") == file && f.stamp("-wal") == log }, nil
	}
}

func (f readOnlyFile) inUse() bool { return f.stamp("-wal").exists && f.stamp("-shm").exists }

// join has c read once, and so take the lock that keeps the last writer from deleting
// the log. It does not wait for that lock: the writer that has it may be leaving, and
// a read after that would create a log of our own.
func (f readOnlyFile) join(ctx context.Context, c *guest) error {
	if !f.inUse() { // opening took time
		return errChanging
	}
	_, err := c.ExecContext(ctx, fmt.Sprint("PRAGMA busy_timeout = 0; PRAGMA schema_version; PRAGMA busy_timeout = ", busyTimeout.Milliseconds()), nil)
	if isBusy(err) || err != nil && !f.inUse() {
		return errChanging
	}
	return err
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

// A watcher reports whether the files are as they were when a connection opened.
// A connection that takes locks needs none.
type watcher func() bool

// check returns err, unless what was just read may be a mix of two states.
func (unchanged watcher) check(err error) error {
	if unchanged == nil || unchanged() {
		return err
	}
	return errChanging
}

// readingConn lacks the driver's QueryContext, so that every query is prepared.
type readingConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	sqlite.FileControl
}

// A guest is a connection that changes no file.
type guest struct {
	readingConn
	watcher
	leave func()
}

func (c *guest) Close() error {
	defer c.leave()
	return c.readingConn.Close()
}

func (c *guest) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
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
