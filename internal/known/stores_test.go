package known_test

import (
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"testing"
)

type postgresError string

func (e postgresError) Error() string    { return string(e) }
func (e postgresError) SQLState() string { return string(e) }

type pgxError string

func (e pgxError) Error() string   { return string(e) }
func (pgxError) SafeToRetry() bool { return true }

type sqlServerError int32

func (sqlServerError) Error() string           { return "mssql" }
func (e sqlServerError) SQLErrorNumber() int32 { return int32(e) }

type RetryableError struct{ failed }

func (RetryableError) Unwrap() error        { return io.EOF }
func (RetryableError) Is(target error) bool { return target == driver.ErrBadConn }

func TestSQL(t *testing.T) {
	type MySQLError struct {
		failed
		Number  uint16
		Message string
	}
	type PgError struct {
		postgresError
		Message string
	}
	type numbered struct{ Number int32 }
	type Many struct {
		sqlServerError
		All []numbered
	}
	verdicts{
		"an ended session":         {postgresError("57P01"), transient},
		"a lost connection":        {postgresError("08006"), transient},
		"a protocol violation":     {postgresError("08P01"), unknown},
		"one that quotes a pooler": {PgError{"08P01", `prepared statement "query_timeout" requires 1`}, unknown},
		"PgBouncer is full":        {PgError{"08P01", "no more connections allowed (max_client_conn)"}, transient},
		"PgBouncer's bad password": {PgError{"08P01", "password authentication failed"}, unknown},
		"a standby":                {postgresError("25006"), transient},
		"MySQL's replica":          {&MySQLError{Number: 1290, Message: "running with the --read-only option"}, transient},
		"MySQL's other options":    {&MySQLError{Number: 1290, Message: "running with the --secure-file-priv option"}, unknown},
		"a snapshot's conflict":    {sqlServerError(3960), transient},
		"one before the last":      {Many{3621, []numbered{{3960}, {3621}}}, transient},
		"a cut TDS stream":         {errors.New("Invalid TDS stream: unexpected EOF"), transient},
		"a malformed one":          {errors.New("Invalid TDS stream: unknown token type returned: 1"), unknown},
		"ErrBadConn is no proof":   {driver.ErrBadConn, transient},
		"nor is SafeToRetry":       {pgxError("conn closed"), transient},
		"a connection in use":      {pgxError("conn busy"), unknown},
		"MySQL's deadlock":         {&MySQLError{Number: 1213}, transient},
		"MySQL's lock wait":        {&MySQLError{Number: 1205}, transient},
		"MySQL's duplicate":        {&MySQLError{Number: 1062}, unknown},
		"MySQL's lost connection":  {errors.New("invalid connection"), transient},
		"SQL Server's deadlock":    {sqlServerError(1205), transient},
		"its lost connection":      {RetryableError{}, transient},
		"Azure SQL's new replica":  {sqlServerError(4221), transient},
		"MariaDB ends a session":   {&MySQLError{Number: 1927}, transient},
		"Azure SQL is busy":        {sqlServerError(40501), throttled},
		"SQL Server's duplicate":   {sqlServerError(2627), unknown},
		"not from a SQLite driver": {errors.New("database is locked"), unknown},
	}.check(t)
}

type redisError string

func (e redisError) Error() string { return string(e) }
func (redisError) RedisError()     {}

type mongoError struct {
	failed
	code   int
	labels []string
}

func (e mongoError) HasErrorLabel(label string) bool { return slices.Contains(e.labels, label) }
func (e mongoError) HasErrorCode(code int) bool      { return e.code == code }

type kafkaGoError bool

func (kafkaGoError) Error() string     { return "kafka" }
func (kafkaGoError) Title() string     { return "Kafka" }
func (e kafkaGoError) Temporary() bool { return bool(e) }

type KError int16

func (KError) Error() string { return "kafka server" }

func TestRedisMongoDBAndKafka(t *testing.T) {
	type ProducerError struct{ *itemError }
	verdicts{
		"Redis is loading":       {redisError("LOADING Redis is loading the dataset in memory"), transient},
		"Redis, in a script":     {redisError("ERR Error running script: -READONLY You can't write against a read only replica"), transient},
		"Redis's pool":           {errors.New("redis: connection pool timeout"), transient},
		"Redis's password":       {redisError("WRONGPASS invalid username-password pair"), denied},
		"Redis has no such key":  {redisError("redis: nil"), unknown},
		"not from Redis":         {errors.New("LOADING failed"), unknown},
		"MongoDB's label":        {mongoError{labels: []string{"TransientTransactionError"}}, transient},
		"MongoDB steps down":     {mongoError{code: 189}, transient},
		"MongoDB's duplicate":    {mongoError{code: 11000}, unknown},
		"kafka-go, temporary":    {kafkaGoError(true), transient},
		"kafka-go, not":          {kafkaGoError(false), unknown},
		"Sarama, a new leader":   {KError(6), transient},
		"Sarama, a new epoch":    {KError(74), transient},
		"Sarama, a quota":        {KError(89), throttled},
		"Sarama, no broker":      {errors.New("kafka: client has run out of available brokers to talk to"), transient},
		"Sarama, a hang-up":      {ProducerError{&itemError{err: io.EOF}}, transient},
		"Sarama, a huge message": {KError(10), unknown},
	}.check(t)
}
