// Package sqlite keeps durable operations in a SQLite file, with no server and
// no cgo. The application's own tables go in the same file, so that one
// transaction can change them and enqueue an operation.
//
// The file uses write-ahead logging with synchronous=FULL, and every transaction
// that is not read-only takes the write lock at once. Several processes on one
// machine may share it; a network file system will not do. What is deleted is
// overwritten with zeros. A transaction on another file is refused, even on a copy.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"modernc.org/sqlite"

	"github.com/retry/retry/durable/internal/check"
	"github.com/retry/retry/durable/internal/store"
)

const pkg check.Package = "sqlite"

const (
	// busyTimeout is how long a writer waits for the write lock.
	busyTimeout = 10 * time.Second

	// maxIdle is how many connections the pool keeps between uses.
	maxIdle = 8
)

type seal = store.Seal

// Store is an open SQLite file. It is safe for concurrent use.
type Store struct {
	seal
	db *sql.DB
}

// Open opens the file at path, creating it if need be, and brings its schema up
// to date. It refuses a schema that needs a newer release, and a file that this
// user may not write to.
func Open(ctx context.Context, path string) (*Store, error) {
	return open(ctx, path, writablePool("rwc"), (*database).migrate, (*database).useWAL)
}

// OpenExisting is [Open] for a file that must exist already, with the schema of
// this release. It creates and migrates nothing.
func OpenExisting(ctx context.Context, path string) (*Store, error) {
	return open(ctx, path, existing(writablePool("rw")), (*database).check, (*database).useWAL)
}

// OpenReadOnly is [OpenExisting] for listing and inspecting. It changes no file
// and leaves none behind, so it suits a backup, or a user who may only read.
//
// A file that no process has open is read without locks. If a writer arrives and
// changes it, a read that is under way fails with a transient error. An [Open] in
// the same process waits up to 10s for such reads to end.
func OpenReadOnly(ctx context.Context, path string) (*Store, error) {
	return open(ctx, path, existing(readOnlyPool), (*database).check)
}

// Migrations returns the SQL of each schema version, from version 1, for those
// who run their own migrations. Run each script in one transaction.
func Migrations() []string { return migrations.Scripts() }

// DB returns the pool, for the application's own tables and transactions. Its
// transactions take turns with this process's workers, so neither starves the other.
// Another process, or a write outside a transaction, takes no turn, and can wait
// seconds behind a backlog. After 10s a wait fails with a transient error.
// However many transactions wait, about 32 at most keep the file open.
//
// SQLite rolls a whole transaction back when a write in it is interrupted or
// finds the disk full. Every later statement of that transaction then fails, as
// does its Commit.
func (s *Store) DB() *sql.DB { return s.db }

// Close closes the pool. Stop the workers first.
func (s *Store) Close() error { return s.db.Close() }

// A poolMaker returns a pool on the file at an absolute path.
type poolMaker func(ctx context.Context, path string) (*sql.DB, error)

func open(ctx context.Context, path string, newPool poolMaker, steps ...func(*database, context.Context) error) (*Store, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return nil, pkg.Invalid("%q is not the path of a file", path)
	}
	fail := func(err error) (*Store, error) { return nil, fmt.Errorf("sqlite: open %q: %w", path, err) }
	absolute, err := filepath.Abs(path)
	if err != nil {
		return fail(err)
	}
	if _, err := os.Stat(filepath.Dir(absolute)); err != nil { // SQLite would say only "unable to open"
		return fail(err)
	}
	pool, err := newPool(ctx, absolute)
	if err != nil {
		return fail(err)
	}
	db := newDatabase(pool)
	for _, step := range append(steps, (*database).locate) {
		if err := step(db, ctx); err != nil {
			return fail(errors.Join(err, pool.Close()))
		}
	}
	return &Store{seal: store.NewSeal(db), db: pool}, nil
}

// existing refuses a path at which there is no file, and follows symbolic links.
func existing(newPool poolMaker) poolMaker {
	return func(ctx context.Context, path string) (*sql.DB, error) {
		path, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, err
		}
		return newPool(ctx, path)
	}
}

func writablePool(mode string) poolMaker {
	return func(ctx context.Context, path string) (*sql.DB, error) {
		if err := checkWritable(path, mode); err != nil {
			return nil, err
		}
		plain, err := sqlite.NewConnector(dataSource(path, url.Values{
			"mode": {mode}, "_txlock": {"immediate"}, "_pragma": {"synchronous(FULL)", "foreign_keys(ON)", "secure_delete(ON)"},
		}))
		if err != nil {
			return nil, err
		}
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
		leave, err := users.addStore(ctx, path)
		if err != nil {
			return nil, err
		}
		pool := sql.OpenDB(&connector{Connector: plain, writeLock: newQueue(), leave: leave})
		pool.SetMaxIdleConns(maxIdle)
		return pool, nil
	}
}

// checkWritable refuses a file that SQLite would settle for reading. Its first read
// would create a -wal file that belongs to this user, and locks the file's owner out.
//
// It asks SQLite, because closing a descriptor of our own would drop the process's locks.
func checkWritable(path, mode string) error {
	plain, err := new(sqlite.Driver).Open(dataSource(path, url.Values{"mode": {mode}}))
	if err != nil {
		return err
	}
	file, err := as[interface {
		io.Closer
		IsReadOnly(schema string) (bool, error)
	}](plain)
	if err != nil {
		return err
	}
	readOnly, err := file.IsReadOnly("main")
	if readOnly {
		err = fmt.Errorf("%w: this user may not write to the file; to read it, use OpenReadOnly", os.ErrPermission)
	}
	return errors.Join(err, file.Close())
}

func dataSource(path string, settings url.Values) string {
	settings.Add("_pragma", "busy_timeout("+strconv.FormatInt(busyTimeout.Milliseconds(), 10)+")")
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}).String()
}
