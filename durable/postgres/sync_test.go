package postgres_test

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// watchCommits has the server note how it commits each write to the two tables.
const watchCommits = `CREATE TABLE commits (what text, setting text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	INSERT INTO commits VALUES (TG_TABLE_NAME || ' ' || TG_OP, current_setting('synchronous_commit')); RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON retry_outbox_status INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON retry_inbox INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`

func TestOurCommitsAreSyncedAndTheApplicationsAreLeftAlone(t *testing.T) {
	for theirs, ours := range map[string]string{"off": "on", "local": "local", "remote_apply": "remote_apply"} {
		t.Run(theirs, func(t *testing.T) {
			ctx, b := t.Context(), storetest.Open(t, storetest.With(t, storetest.PostgresURL(t), "synchronous_commit", theirs))
			b.DB.SetMaxOpenConns(1)
			_, err := b.DB.ExecContext(ctx, watchCommits)
			require.NoError(t, err)

			in, err := inbox.New(b.Store, inbox.Config{})
			require.NoError(t, err)
			_, _, err = inbox.Do(ctx, in, inbox.Call{Account: "acme", Key: "call", Action: "order"}, func(context.Context, *sql.Tx) (int, error) { return 1, nil })
			require.NoError(t, err)
			once, err := in.Middleware(inbox.HTTPConfig{Account: func(*http.Request) (string, error) { return "acme", nil }})
			require.NoError(t, err)
			leased := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
			leased.Header.Set("Idempotency-Key", "leased")
			once(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), leased)

			e := newEcho(t, b.Store, outbox.Config{})
			e.commit(b.DB, "cancelled")
			r, err := e.Get(ctx, "acme", "cancelled")
			require.NoError(t, err)
			_, err = e.box.Cancel(ctx, outbox.Change{Account: r.Account, ID: r.ID, Revision: r.Revision, By: "on-call", Why: "a mistake"})
			require.NoError(t, err)
			e.commit(b.DB, "sent")
			e.run()
			e.wait("sent")

			var seen, session string
			require.NoError(t, b.DB.QueryRowContext(ctx,
				"SELECT string_agg(DISTINCT what || ' ' || setting, ', '), current_setting('synchronous_commit') FROM commits").Scan(&seen, &session))
			assert.Equal(t, "retry_inbox INSERT "+ours+", retry_inbox UPDATE "+ours+
				", retry_outbox_status INSERT "+theirs+", retry_outbox_status UPDATE "+ours, seen)
			assert.Equal(t, theirs, session)
		})
	}
}
