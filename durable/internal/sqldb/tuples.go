package sqldb

import (
	"context"
	"encoding/json"

	"github.com/retry/retry/durable/internal/store"
)

// Table returns a table called t, of the Tuples in $1. Its columns a to f are their
// first six values, as text.
func (d *Dialect) Table() string {
	return "(SELECT value ->> 0 AS a, value ->> 1 AS b, value ->> 2 AS c, value ->> 3 AS d, value ->> 4 AS e, value ->> 5 AS f FROM " + d.Elements + ") AS t"
}

// Tuples returns the argument for Table. A tuple holds strings and integers.
func Tuples[T any](items []T, tuple func(T) []any) string {
	rows := make([][]any, len(items))
	for i, item := range items {
		rows[i] = tuple(item)
	}
	text, _ := json.Marshal(rows) //nolint:errchkjson // strings and integers always encode
	return string(text)
}

// Groups returns the Tuples of groups: a is Within, and b is Name.
func Groups(groups []store.Group) string {
	return Tuples(groups, func(g store.Group) []any { return []any{g.Within, g.Name} })
}

// collect returns what scan makes of each row of a result.
func collect[T any](ctx context.Context, c Conn, scan func(Row, *T) error, query string, args ...any) (values []T, _ error) {
	err := c.Each(ctx, func(r Row) error {
		var value T
		err := scan(r, &value)
		values = append(values, value)
		return err
	}, query, args...)
	return values, err
}

func scanGroup(r Row, g *store.Group) error { return r.Scan(&g.Within, &g.Name) }
