package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

func ExampleDo() {
	// A stand-in for PostgreSQL. It refuses the first COMMIT, accepts the second, and loses its reply to the third.
	db := (&server{answers: answers{"COMMIT": {stateError("40001"), nil, driver.ErrBadConn}}}).open()
	defer db.Close()
	ctx, policy := context.Background(), retry.Policy{MaxAttempts: 10}

	for range 2 {
		runs := 0
		serializable := &sql.TxOptions{Isolation: sql.LevelSerializable}
		err := retrysql.Do(ctx, policy, db, serializable, func(ctx context.Context, tx *sql.Tx) error {
			runs++
			if _, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance - 10 WHERE id = 1"); err != nil {
				return err
			}
			_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 10 WHERE id = 2")
			return err
		})
		switch {
		case errors.Is(err, retry.ErrUncertain):
			fmt.Println("it may have committed; runs:", runs)
		case err != nil:
			fmt.Println("nothing was committed; runs:", runs)
		default:
			fmt.Println("committed once; runs:", runs)
		}
	}
	// Output:
	// committed once; runs: 2
	// it may have committed; runs: 1
}
