// Package sqlite keeps durable operations in a SQLite file, with no server and
// no cgo. The application's own tables go in the same file, so that one
// transaction can change them and enqueue an operation.
//
// The file uses write-ahead logging with synchronous=FULL, and every transaction
// that is not read-only takes the write lock at once. Several processes on one
// machine may share it; a network file system will not do.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// busyTimeout is how long a writer waits for the write lock.
const busyTimeout = 10 * time.Second

type seal = sqldb.Seal

// Store is an open SQLite file. It is safe for concurrent use.
type Store struct {
	seal
	db *sql.DB
}

// Open opens the file at path, creating it if need be, and brings its schema up
// to date. It refuses a schema that is newer than this release.
func Open(ctx context.Context, path string) (*Store, error) {
	return open(ctx, path, "rwc", (*sqldb.DB).Migrate)
}

// OpenExisting is [Open] for a file that must exist already, with the schema of
// this release. It creates and migrates nothing.
func OpenExisting(ctx context.Context, path string) (*Store, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	return open(ctx, path, "rw", (*sqldb.DB).Check)
}

// Migrations returns the SQL of each schema version, from version 1, for those
// who run their own migrations. Run each script in one transaction.
func Migrations() []string { return sqldb.SQLite.Migrations() }

// DB returns the pool, for the application's own tables and transactions. Its
// transactions take turns with the workers', so neither starves the other. A
// write outside a transaction takes no turn, and can wait seconds behind a backlog.
func (s *Store) DB() *sql.DB { return s.db }

// Close closes the pool. Stop the workers first.
func (s *Store) Close() error { return s.db.Close() }

func open(ctx context.Context, path, mode string, prepare func(*sqldb.DB, context.Context) error) (*Store, error) {
	name, err := dataSource(path, mode)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil { // SQLite would say only "unable to open"
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	connector, err := sqlite.NewConnector(name)
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	pool := sql.OpenDB(fairConnector{Connector: connector, turn: make(chan struct{}, 1)})
	pool.SetMaxIdleConns(8)
	db := sqldb.New(sqldb.SQLite, sqldb.Std(pool, sqldb.SQLite), nil)
	if err = prepare(db, ctx); err == nil {
		err = useWAL(ctx, db)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("sqlite: open %q: %w", path, err), pool.Close())
	}
	return &Store{seal: sqldb.NewSeal(db), db: pool}, nil
}

// useWAL sets the journal mode, which the file remembers. SQLite does not wait
// for the lock that a change of mode needs.
func useWAL(ctx context.Context, db *sqldb.DB) error {
	patient := retry.Policy{MaxAttempts: retry.Unlimited, Timeout: busyTimeout, Backoff: retry.FullJitter{Base: 5 * time.Millisecond}}
	return patient.Do(retry.NewWorkflow(ctx), retry.Idempotent(func(ctx context.Context) error {
		_, err := db.Exec(ctx, "PRAGMA journal_mode = WAL")
		if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code()&0xff == codes.SQLITE_BUSY {
			return retry.Transient(err)
		}
		return retry.Permanent(err)
	}))
}

func dataSource(path, mode string) (string, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return "", fmt.Errorf("%w: sqlite: %q is not the path of a file", retry.ErrInvalid, path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("sqlite: %w", err)
	}
	settings := url.Values{
		"mode":    {mode},
		"_txlock": {"immediate"},
		"_pragma": {
			"busy_timeout(" + strconv.FormatInt(busyTimeout.Milliseconds(), 10) + ")",
			"synchronous(FULL)",
			"foreign_keys(ON)",
		},
	}
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}).String(), nil
}
