package console_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/retry/retry/durable/console"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
)

// staff is whom the application's own sign-in middleware has put in the context.
type staff struct {
	Email    string
	Accounts []string
}

type staffKey struct{}

func mount(mux *http.ServeMux, box *outbox.Outbox, logger *slog.Logger) error {
	authorize := func(r *http.Request) (console.Operator, error) {
		user, ok := r.Context().Value(staffKey{}).(staff) // from your sign-in middleware
		if !ok {
			return console.Operator{}, errors.New("not signed in")
		}
		return console.Operator{Name: user.Email, Accounts: outbox.Accounts(user.Accounts...)}, nil
	}
	pages, err := console.New(box, authorize, console.Config{Title: "Outbox in production", Logger: logger})
	if err != nil {
		return err
	}
	mux.Handle("/admin/outbox", pages)
	return nil
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "console")
	check(err)
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(ctx, filepath.Join(dir, "app.db"))
	check(err)
	defer store.Close()
	box, err := outbox.New(store, outbox.Config{})
	check(err)
	mux := http.NewServeMux()
	check(mount(mux, box, slog.New(slog.DiscardHandler)))

	signedIn := context.WithValue(ctx, staffKey{}, staff{"on-call@example.com", []string{"acme"}})
	for _, ctx := range []context.Context{ctx, signedIn} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/admin/outbox", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 403
	// 200
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
