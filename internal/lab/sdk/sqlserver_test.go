package sdk_test

import (
	"context"
	"database/sql"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// The few messages of TDS, SQL Server's protocol, that a fake needs.
var (
	tdsNoEncryption = tdsPacket([]byte{1, 0, 6, 0, 1, 0xff, 2})
	tdsLoggedIn     = tdsPacket([]byte{0xad, 10, 0, 1, 0x74, 0, 0, 4, 0, 0, 0, 0, 0}, tdsDone(0))
)

func tdsPacket(tokens ...[]byte) []byte {
	body := slices.Concat(tokens...)
	return slices.Concat(binary.BigEndian.AppendUint16([]byte{4, 1}, uint16(8+len(body))), make([]byte, 4), body)
}

func tdsDone(status byte) []byte { return append([]byte{0xfd, status}, make([]byte, 11)...) }

func tdsErrors(numbers ...uint32) []byte {
	var tokens []byte
	for _, number := range numbers {
		tokens = slices.Concat(tokens, binary.LittleEndian.AppendUint32([]byte{0xaa, 14, 0}, number), []byte{1, 16}, make([]byte, 8))
	}
	return tdsPacket(tokens, tdsDone(2))
}

// notLast marks a packet as one that others follow.
func notLast(packet []byte) []byte { return slices.Concat(packet[:1], []byte{0}, packet[2:]) }

// sqlServerThatFailsOnce gives these replies on its first connection, and hangs up.
func sqlServerThatFailsOnce(t *testing.T, first ...[]byte) func(context.Context) error {
	t.Helper()
	var connections atomic.Int32
	address := listen(t, func(conn net.Conn) {
		replies := [][]byte{tdsNoEncryption, tdsLoggedIn, tdsPacket(tdsDone(0))}
		if connections.Add(1) == 1 {
			replies = first
		}
		for _, reply := range replies {
			header := make([]byte, 8)
			if _, err := io.ReadFull(conn, header); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint16(header[2:]))-8)
			_, _ = conn.Write(reply)
		}
	})
	connector, err := mssql.NewConnector("sqlserver://dummy:dummy@" + address + "?encrypt=disable")
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { db.Close() })
	return func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, "UPDATE orders SET paid = 1")
		return err
	}
}

func TestSQLServer(t *testing.T) {
	done := tdsPacket(tdsDone(0))
	for name, replies := range map[string][][]byte{
		"a snapshot's conflict":     {tdsLoggedIn, tdsErrors(3960)},
		"a deadlock, and then more": {tdsLoggedIn, tdsErrors(1205, 3621)},
		"no reply":                  {tdsLoggedIn, nil},
		"cut inside a packet":       {tdsLoggedIn, done[:12]},
		"cut between packets":       {tdsLoggedIn, notLast(tdsPacket(tdsDone(0)[:5]))},
		"cut inside a later packet": {tdsLoggedIn, append(notLast(tdsPacket(tdsDone(1))), done[:12]...)},
		"cut during the login":      {notLast(tdsPacket([]byte{0xfd}))},
	} {
		t.Run(name, func(t *testing.T) {
			retriedIfSafe(t, func() func(context.Context) error {
				return sqlServerThatFailsOnce(t, append([][]byte{tdsNoEncryption}, replies...)...)
			})
		})
	}
	for name, reply := range map[string][]byte{"a duplicate key": tdsErrors(2627, 3621), "an unknown token": tdsPacket([]byte{1})} {
		err := sqlServerThatFailsOnce(t, tdsNoEncryption, tdsLoggedIn, reply)(t.Context())
		require.Error(t, err, name)
		assert.Zero(t, retry.Classify(err), name)
	}
}
