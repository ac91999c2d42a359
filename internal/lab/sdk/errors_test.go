package sdk_test

import (
	"bufio"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/IBM/sarama"
	avast "github.com/avast/retry-go/v4"
	"github.com/bradfitz/gomemcache/memcache"
	"github.com/go-sql-driver/mysql"
	"github.com/google/go-github/v75/github"
	"github.com/hashicorp/go-multierror"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/lib/pq"
	mssql "github.com/microsoft/go-mssqldb"
	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
)

// realError is a vendor's own error, with the verdict that it should get.
type realError struct {
	client, failure string
	err             error
	class           retry.Class
	effect          retry.Effect
	wait            time.Duration
}

func realErrors(t testing.TB) []realError {
	t.Helper()
	const (
		unknown, transient, throttled = retry.ClassUnknown, retry.ClassTransient, retry.ClassThrottled
		permanent, denied             = retry.ClassPermanent, retry.ClassDenied
		perhaps, none                 = retry.EffectUnknown, retry.EffectNone
		hint                          = 7 * time.Second
	)
	from := func(name string, fault http.HandlerFunc) error {
		for _, v := range vendors {
			if v.name == name {
				_, err := v.meet(t.Context(), fault, setUp{}, nil)
				return err
			}
		}
		return nil
	}
	wait := func(status int) http.HandlerFunc { return refusal(status, "Failure", "Retry-After", "7") }
	pods := schema.GroupResource{Resource: "pods"}
	sent := time.Now().Truncate(time.Second)

	return []realError{
		{"AWS", "400 `ThrottlingException`, to its first attempt", from("DynamoDB", refusal(400, "ThrottlingException", "X-Amz-Retry-After", "7000")), throttled, none, hint},
		{"AWS", "400 `ThrottlingException`, to a later attempt", throttledTwice(t), throttled, perhaps, 0},
		{"AWS", "503 `SlowDown`", from("S3", refusal(503, "SlowDown")), throttled, perhaps, 0},
		{"AWS", "500", from("S3", answer(500)), transient, perhaps, 0},
		{"AWS", "400 `RequestTimeout`, to its first attempt", from("S3", refusal(400, "RequestTimeout")), transient, none, 0},
		{"AWS", "400 `TransactionInProgressException`", from("DynamoDB", refusal(400, "TransactionInProgressException")), throttled, perhaps, 0},
		{"AWS", "400 `StatementTimeoutException`", from("DynamoDB", refusal(400, "StatementTimeoutException")), permanent, perhaps, 0},
		{"AWS", "400 `ExpiredTokenException`, to its first attempt", from("DynamoDB", refusal(400, "ExpiredTokenException")), denied, none, 0},
		{"AWS", "400 `ServiceQuotaExceededException`, to its first attempt", from("DynamoDB", refusal(400, "ServiceQuotaExceededException")), denied, none, 0},
		{"AWS", "402 `ServiceQuotaExceededException`, to its first attempt", from("DynamoDB", refusal(402, "ServiceQuotaExceededException")), denied, none, 0},
		{"AWS", "400 `InsufficientCapacityException`, to its first attempt", from("DynamoDB", refusal(400, "InsufficientCapacityException")), throttled, none, 0},
		{"Google", "429", from("Google", wait(429)), throttled, perhaps, hint},
		{"Google", "403 `rateLimitExceeded`", from("Google", refusal(403, "rateLimitExceeded")), throttled, perhaps, 0},
		{"Azure", "503", from("Azure", refusal(503, "ServerBusy", "X-Ms-Retry-After-Ms", "7000")), transient, perhaps, hint},
		{"OpenAI", "429", from("OpenAI", wait(429)), throttled, perhaps, hint},
		{"OpenAI", "429 `insufficient_quota`", from("OpenAI", refusal(429, "insufficient_quota")), denied, perhaps, 0},
		{"OpenAI", "400 `billing_hard_limit_reached`", from("OpenAI", refusal(400, "billing_hard_limit_reached")), denied, perhaps, 0},
		{"Anthropic", "529", from("Anthropic", wait(529)), transient, perhaps, hint},
		{"Anthropic", "400, an empty balance", from("Anthropic", anthropic400(lowBalance)), denied, perhaps, 0},
		{"Anthropic", "429, a spending cap", from("Anthropic", spendingCap), denied, perhaps, 0},
		{"Stripe", "429 `lock_timeout`", from("Stripe", refusal(429, "lock_timeout")), throttled, perhaps, 0},
		{"Stripe", "500 with `Stripe-Should-Retry: false`", from("Stripe", refusal(500, "Failure", "Stripe-Should-Retry", "false")), permanent, perhaps, 0},
		{"GitHub", "403, rate limit", githubError(t,
			"X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", strconv.FormatInt(sent.Add(hint).Unix(), 10), "Date", sent.UTC().Format(http.TimeFormat),
		), throttled, perhaps, hint},
		{"GitHub", "403, secondary rate limit", &github.AbuseRateLimitError{Response: &http.Response{StatusCode: 403}, RetryAfter: new(hint)}, throttled, perhaps, hint},
		{"GitHub", "403, any other", githubError(t), denied, perhaps, 0},
		{"Kubernetes", "`TooManyRequests`", apierrors.NewTooManyRequests("busy", 7), throttled, perhaps, hint},
		{"Kubernetes", "`ServerTimeout`", apierrors.NewServerTimeout(pods, "get", 7), transient, perhaps, hint},
		{"Kubernetes", "`Timeout`", apierrors.NewTimeoutError("slow", 7), transient, perhaps, hint},
		{"Kubernetes", "`Conflict`", apierrors.NewConflict(pods, "web", errors.New("changed")), permanent, perhaps, 0},
		{"pgx", "40001, serialization failure", &pgconn.PgError{Code: "40001"}, transient, perhaps, 0},
		{"pgx", "57P01, session ended", &pgconn.PgError{Code: "57P01"}, transient, perhaps, 0},
		{"pgx", "23505, duplicate key", &pgconn.PgError{Code: "23505"}, unknown, perhaps, 0},
		{"pgx", "25006, a write to a standby", &pgconn.PgError{Code: "25006"}, transient, perhaps, 0},
		{"pgx", "08P01, PgBouncer's `query_wait_timeout`", &pgconn.PgError{Code: "08P01", Message: "query_wait_timeout"}, transient, perhaps, 0},
		{"pgx", "08P01, a protocol violation", &pgconn.PgError{Code: "08P01", Message: "invalid message format"}, unknown, perhaps, 0},
		{"lib/pq", "40P01, deadlock", &pq.Error{Code: "40P01"}, transient, perhaps, 0},
		{"database/sql", "`driver.ErrBadConn`", driver.ErrBadConn, transient, perhaps, 0},
		{"MySQL", "1213, deadlock", &mysql.MySQLError{Number: 1213}, transient, perhaps, 0},
		{"MySQL", "1205, lock wait", &mysql.MySQLError{Number: 1205}, transient, perhaps, 0},
		{"MySQL", "`ErrInvalidConn`", mysql.ErrInvalidConn, transient, perhaps, 0},
		{"MySQL", "1290, `--read-only`", &mysql.MySQLError{Number: 1290, Message: "The MySQL server is running with the --read-only option"}, transient, perhaps, 0},
		{"SQL Server", "3960, a snapshot's conflict", mssql.Error{Number: 3960}, transient, perhaps, 0},
		{"SQL Server", "a cut reply", mssql.StreamError{InnerError: io.EOF}, transient, perhaps, 0},
		{"SQLite", "`SQLITE_BUSY`", sqliteBusy(t), transient, perhaps, 0},
		{"go-redis", "`LOADING`", redisError(t, "LOADING Redis is loading the dataset in memory"), transient, perhaps, 0},
		{"go-redis", "`READONLY`", redisError(t, "READONLY You can't write against a read only replica."), transient, perhaps, 0},
		{"go-redis", "`ErrPoolTimeout`", redis.ErrPoolTimeout, transient, perhaps, 0},
		{"go-redis", "`Nil`", redis.Nil, unknown, perhaps, 0},
		{"MongoDB", "`TransientTransactionError`", mongo.CommandError{Labels: []string{"TransientTransactionError"}}, transient, perhaps, 0},
		{"MongoDB", "`RetryableWriteError`", mongo.WriteException{Labels: []string{"RetryableWriteError"}}, transient, perhaps, 0},
		{"MongoDB", "189, the primary stepped down", mongo.CommandError{Code: 189}, transient, perhaps, 0},
		{"MongoDB", "500, a code and no HTTP status", mongo.CommandError{Code: 500}, unknown, perhaps, 0},
		{"franz-go", "`NotLeaderForPartition`", kerr.NotLeaderForPartition, transient, perhaps, 0},
		{"franz-go", "`MessageTooLarge`", kerr.MessageTooLarge, unknown, perhaps, 0},
		{"kafka-go", "`WriteErrors` with `LeaderNotAvailable`", kafka.WriteErrors{nil, kafka.LeaderNotAvailable}, transient, perhaps, 0},
		{"kafka-go", "`WriteErrors` with `MessageSizeTooLarge` too", kafka.WriteErrors{kafka.MessageSizeTooLarge, kafka.LeaderNotAvailable}, unknown, perhaps, 0},
		{"Sarama", "`ErrOutOfBrokers`", sarama.ErrOutOfBrokers, transient, perhaps, 0},
		{"Sarama", "`ErrThrottlingQuotaExceeded`", sarama.ErrThrottlingQuotaExceeded, throttled, perhaps, 0},
		{"connect-go", "`Unavailable`", connect.NewError(connect.CodeUnavailable, nil), transient, perhaps, 0},
		{"connect-go", "`InvalidArgument`", connect.NewError(connect.CodeInvalidArgument, nil), permanent, perhaps, 0},
	}
}

func throttledTwice(t testing.TB) error {
	t.Helper()
	server := newFake(awsThrottle)
	defer server.Close()
	return sendMessage(impatientAWS(server.URL, false, 2))(t.Context())
}

func githubError(t testing.TB, headers ...string) error {
	t.Helper()
	server := serve(refusal(403, "Failure", headers...))
	defer server.Close()
	client := github.NewClient(nil)
	client.BaseURL = &url.URL{Scheme: "http", Host: server.Listener.Addr().String(), Path: "/"}
	_, _, err := client.Users.Get(t.Context(), "gopher")
	return err
}

func sqliteBusy(t testing.TB) error {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "app.db"))
	require.NoError(t, err)
	defer db.Close()
	writer, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer writer.Close()
	_, err = writer.ExecContext(t.Context(), "BEGIN IMMEDIATE")
	require.NoError(t, err)

	_, err = db.ExecContext(t.Context(), "CREATE TABLE orders (id)")
	return err
}

// redisError returns what go-redis makes of a server that answers every command with this error.
func redisError(t testing.TB, reply string) error {
	t.Helper()
	var wg sync.WaitGroup
	defer wg.Wait()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	wg.Go(func() {
		acceptAll(listener, func(conn net.Conn) {
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if strings.HasPrefix(lines.Text(), "*") { // a command begins
					fmt.Fprintf(conn, "-%s\r\n", reply)
				}
			}
		})
	})

	client := redis.NewClient(&redis.Options{Addr: listener.Addr().String(), MaxRetries: -1, Protocol: 2, DisableIdentity: true})
	defer client.Close()
	return client.Get(t.Context(), "key").Err()
}

func TestRealErrors(t *testing.T) {
	rows := [][]string{{"Class", "Effect", "Samples"}}
	lastClient := map[int]string{} // by row
	for _, e := range realErrors(t) {
		require.Error(t, e.err, "%s: %s", e.client, e.failure)
		v := retry.Classify(fmt.Errorf("calling: %w", e.err))
		assert.Equal(t, retry.Verdict{Class: e.class, Effect: e.effect, After: e.wait}, v, "%s: %s: %T", e.client, e.failure, e.err)

		class, effect := v.Class.String(), v.Effect.String()
		i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == class && row[1] == effect })
		switch {
		case i < 0:
			i, rows = len(rows), append(rows, []string{class, effect, "**" + e.client + "** " + e.failure})
		case lastClient[i] == e.client:
			rows[i][2] += "; " + e.failure
		default:
			rows[i][2] += "; **" + e.client + "** " + e.failure
		}
		lastClient[i] = e.client
	}
	checkTable(t, "errors", rows)
}

func TestRealBatches(t *testing.T) {
	for name, batch := range map[string]func(...error) error{
		"go-multierror": func(parts ...error) error { return multierror.Append(nil, parts...) },
		"Kubernetes":    func(parts ...error) error { return utilerrors.NewAggregate(parts) },
		"retry-go":      func(parts ...error) error { return avast.Error(parts) },
		"kafka-go":      func(parts ...error) error { return kafka.WriteErrors(parts) },
	} {
		lost, unsent := io.ErrUnexpectedEOF, retry.NotSent(io.EOF)
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(batch(lost, unsent)), name)
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(batch(slices.Repeat([]error{unsent}, 10_000)...)), name)
		assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent}, retry.Classify(batch(retry.Rejected(io.EOF), lost)), name)
		assert.Zero(t, retry.Classify(batch(io.EOF, lost)), name)
	}
}

func TestRealMisses(t *testing.T) {
	chain := known.Chain{Next: errors.Unwrap, Reply: func(error) (known.Reply, bool) { return known.Reply{}, false }}
	misses := []error{
		sql.ErrNoRows, pgx.ErrNoRows, gorm.ErrRecordNotFound, redis.Nil, memcache.ErrCacheMiss, mongo.ErrNoDocuments, fs.ErrNotExist,
		status.Error(codes.NotFound, "no such user"), connect.NewError(connect.CodeNotFound, errors.New("no such user")),
		apierrors.NewNotFound(schema.GroupResource{Resource: "pods"}, "web"),
	}
	for _, v := range vendors {
		_, err := v.meet(t.Context(), refusal(404, "NoSuchKey"), setUp{}, nil)
		misses = append(misses, err)
		if v.name == "DynamoDB" {
			_, err = v.meet(t.Context(), refusal(400, "ResourceNotFoundException"), setUp{}, nil)
			misses = append(misses, err)
		}
	}
	for _, err := range misses {
		assert.True(t, chain.IsMiss(fmt.Errorf("reading: %w", err)), "%T: %v", err, err)
	}
	for _, e := range realErrors(t) {
		assert.Equal(t, errors.Is(e.err, redis.Nil), chain.IsMiss(e.err), "%s: %s", e.client, e.failure)
	}
}

func BenchmarkClassify(b *testing.B) {
	seen := map[string]bool{}
	for _, e := range realErrors(b) {
		if !seen[e.client] {
			seen[e.client] = true
			b.Run(strings.ReplaceAll(e.client, "/", "-"), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					retry.Classify(e.err)
				}
			})
		}
	}
}
