package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// connectionStrings hold the secret hunter2. Each maps to what retryctl says of it as --db.
var connectionStrings = map[string]string{
	"postgres://app:hunter2@SERVER/app":                   "failed to connect",
	"postgres://app@SERVER/app?password=hunter2":          "failed to connect",
	"postgres://app:hunter2@SERVER/app?sslmode=maybe":     "sslmode",
	"postgres://app:hunter2%zz@SERVER/app":                "percent-encode",
	"postgres://app:hunter2@hunter2@SERVER/app":           "percent-encode",
	"postgres://app:hunter2/hunter2@SERVER/app":           "percent-encode",
	"postgres://app:hunter2#hunter2@SERVER/app":           "percent-encode",
	"postgres://app:hunter2":                              "does not parse",
	"postgres://SERVER/app?password=hunter2&hunter2":      "PGPASSWORD",
	"postgres://SERVER/app;password=hunter2":              "run together",
	"postgres://SERVER/app?user=app;pwd=hunter2":          "--db",
	"postgres://SERVER/app?connect_timeout=1?pwd=hunter2": "--db",
	"postgress://app:hunter2@SERVER/app":                  "postgres://",
	"jdbc:postgresql://SERVER/app?password=hunter2":       "postgres://",
	"DATABASE_URL=postgres://app:hunter2@SERVER/app":      "postgres://",
	"app:hunter2@SERVER/app":                              "postgres://",
	"a:hunter2@tcp(SERVER)/app":                           "postgres://",
	"app/hunter2@orders":                                  "postgres://",
	"//app:hunter2@HOST/app":                              "postgres://",
	"SERVER:app:app:hunter2":                              "postgres://",
	"Pwd=hunter2":                                         "postgres://",
	"Server=HOST;Uid=app;Pwd=hunter2;":                    "postgres://",
	"Host=HOST; Username=app; PWD = {hunter2/hunter2}":    "postgres://",
	"AccountName=app;AccountKey=hunter2==":                "postgres://",
	"app.db?_auth_pass=hunter2":                           "postgres://",
	`{"user": "app", "password": "hunter2"}`:              "postgres://",
	"user=app password=hunter2":                           "failed to connect",
	"user=app pwd=hunter2":                                "failed to connect",
	"user=app;pwd=hunter2":                                "run together",
	"dbname=app,password=hunter2":                         "run together",
	"user= password=hunter2":                              "run together",
	"user=app port=1;pwd=hunter2":                         "port",
	"user=app password=hunter2 hunter2":                   "PGPASSWORD",
	"user=app password='hunter2 hunter2":                  "PGPASSWORD",
	"user=app password=ab,hunter2":                        "failed to connect",
	"user=app password=ab:hunter2://hunter2 sslmode=fast": "sslmode",
}

// forEachConnectionString points them all at a server of the test's own.
func forEachConnectionString(t *testing.T, test func(source, message string)) {
	t.Helper()
	t.Chdir(t.TempDir())
	notPostgres := httptest.NewServer(http.NotFoundHandler())
	defer notPostgres.Close()
	host, port, _ := strings.Cut(notPostgres.Listener.Addr().String(), ":")
	t.Setenv("PGHOST", host) // for a source that names no server
	t.Setenv("PGPORT", port)
	t.Setenv("PGCONNECT_TIMEOUT", "1")
	for source, message := range connectionStrings {
		test(strings.NewReplacer("SERVER", host+":"+port, "HOST", host).Replace(source), message)
	}
}

func (r result) keepsTheSecret(about ...any) {
	r.t.Helper()
	assert.NotContains(r.t, strings.ToLower(r.stdout+r.stderr), "hunter2", about...)
}

func TestNoSpellingOfTheDatabasePrintsItsPassword(t *testing.T) {
	forEachConnectionString(t, func(source, message string) {
		r := retryctl(t, "migrate", "--create", "--db", source)
		assert.NotZero(t, r.code, source)
		assert.Contains(t, r.stderr, message, source)
		r.keepsTheSecret(source)
		if words := strings.Fields(source); len(words) > 1 { // the quotes were forgotten
			for _, command := range []string{"list", "show"} {
				retryctl(t, append([]string{command, "--db"}, words...)...).keepsTheSecret(source)
			}
		}
		t.Setenv("RETRYCTL_DB", source)
		retryctl(t, "list", "--help").keepsTheSecret(source)
	})
	files, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, files, "none was taken for the name of a file")
}

func TestAMisplacedConnectionStringIsNotPrinted(t *testing.T) {
	d := atSQLite(t)
	d.Add("acme", "waiting")
	slip := func(line, source string) {
		args := each(strings.Fields(line), func(word string) string { return strings.Replace(word, "@", source, 1) })
		if !strings.HasPrefix(line, "migrate --db") {
			args = append([]string{"--db", d.Source}, args...)
		}
		retryctl(t, args...).keepsTheSecret(args)
	}
	forEachConnectionString(t, func(source, _ string) {
		slip("list --limit @", source)
		slip("list --state @", source)
	})
	for _, line := range []string{
		"@", "list @", "show @", "list --db@", "list -@", "list --json=@", "list --after @", "list --account --db=@",
		"list --action @", "prune --older-than @", "serve --listen @", "migrate --sql @", "workflow @ --account acme",
		"show --account @ --action a --key k", "inbox show @ --account acme", "unpause --why w --action @",
		"cancel --why w --state pending --account acme --account=@", "migrate --db user=app --schema @",
	} {
		slip(line, "postgres://app:hunter2@127.0.0.1/app")
		slip(line, " Uid=app;\nPwd=\"Hunter2\xff\"")
	}
	for _, line := range []string{"list hunter2", "hunter2", "list --password hunter2", "list --password=hunter2", "list -phunter2", "show hunter2"} {
		d.run(line).keepsTheSecret(line)
	}
	d.run("pause --why w --action Pwd=hunter2").keepsTheSecret()
	d.run("pauses").keepsTheSecret()
	t.Setenv("RETRYCTL_HIDE_PAYLOADS", "Pwd=hunter2")
	d.run("list").keepsTheSecret()
}

func TestOrdinaryNamesAreNotTakenForSecrets(t *testing.T) {
	d := atSQLite(t)
	for _, name := range []string{"ada@example.com", "tenant:42", "https://hooks.example:8443/in", "a2V5MQ=="} {
		d.run("workflow w --account", name).fails(3, name)
	}
	dir := filepath.Join(t.TempDir(), "env=prod")
	require.NoError(t, os.Mkdir(dir, 0o700))
	retryctl(t, "migrate", "--create", "--db", filepath.Join(dir, "app.db")).ok()
}
