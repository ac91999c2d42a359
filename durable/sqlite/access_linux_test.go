package sqlite_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/sqlite"
)

// asOrdinaryUser calls run on a thread that the permissions of files bind, even under root.
func asOrdinaryUser(run func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		const nobody = 65534
		_ = syscall.Setfsuid(nobody) // it does nothing for an ordinary user
		run()
	}()
	<-done
}

func TestAUserWhoMayOnlyReadCannotOpenForWriting(t *testing.T) {
	dir, err := os.MkdirTemp("", "shared") // the parent of a t.TempDir admits nobody else
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "app.db")
	require.NoError(t, storetest.Open(t, path).DB.Close())
	require.NoError(t, os.Chmod(dir, 0o777))
	require.NoError(t, os.Chmod(path, 0o444))
	before := storetest.Files(t, dir)

	asOrdinaryUser(func() {
		for _, open := range []func(context.Context, string) (*sqlite.Store, error){sqlite.Open, sqlite.OpenExisting} {
			_, err := open(t.Context(), path)
			assert.ErrorIs(t, err, fs.ErrPermission)
			assert.ErrorContains(t, err, "OpenReadOnly")
		}
		if store, err := sqlite.OpenReadOnly(t.Context(), path); assert.NoError(t, err) {
			assert.NoError(t, store.Close())
		}
	})
	assert.Equal(t, before, storetest.Files(t, dir))
}
