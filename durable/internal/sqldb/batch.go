package sqldb

import (
	"context"
	"fmt"
	"strings"
)

// A Column holds one value for each row of a batch, as integers or as texts.
type Column struct {
	Name  string
	Ints  []int64
	Texts []string
}

func (c *Column) len() int { return max(len(c.Ints), len(c.Texts)) }

// InsertAll inserts a batch of rows.
func (c Conn) InsertAll(ctx context.Context, table string, columns ...Column) error {
	if columns[0].len() == 0 {
		return nil
	}
	insert := "INSERT INTO " + table + " (" + names(columns, "") + ") "
	if c.Dialect == SQLite {
		return c.repeat(ctx, insert+"VALUES ("+names(columns, "new.")+")", columns, func(int) {})
	}
	from, arrays := unnest(columns)
	_, err := c.Exec(ctx, insert+"SELECT * FROM "+from, arrays...)
	return err
}

// UpdateAll updates a batch of rows. Set and where call the table old and the
// batch new. The first column holds integers, and the result holds those of them
// for which a row matched.
func (c Conn) UpdateAll(ctx context.Context, table, set, where string, columns ...Column) (map[int64]bool, error) {
	keys := columns[0]
	matched := make(map[int64]bool, keys.len())
	if keys.len() == 0 {
		return matched, nil
	}
	update := "UPDATE " + table + " AS old SET " + set
	if c.Dialect == SQLite {
		return matched, c.repeat(ctx, update+" WHERE "+where, columns, func(row int) { matched[keys.Ints[row]] = true })
	}
	from, arrays := unnest(columns)
	var key int64
	return matched, c.Each(ctx, func(r Row) error {
		err := r.Scan(&key)
		matched[key] = true
		return err
	}, update+" FROM "+from+" WHERE "+where+" RETURNING new."+keys.Name, arrays...)
}

// unnest passes a batch to PostgreSQL as one array for each column, which takes
// one round trip.
func unnest(columns []Column) (from string, arrays []any) {
	parameters := make([]string, len(columns))
	for i, c := range columns {
		if c.Texts != nil {
			parameters[i], arrays = fmt.Sprintf("$%d::text[]", i+1), append(arrays, c.Texts)
		} else {
			parameters[i], arrays = fmt.Sprintf("$%d::bigint[]", i+1), append(arrays, c.Ints)
		}
	}
	return "unnest(" + strings.Join(parameters, ", ") + ") AS new (" + names(columns, "") + ")", arrays
}

// repeat runs a prepared statement for each row of a batch, which is the
// quickest way in SQLite. No column's name may begin with that of an earlier one.
func (c Conn) repeat(ctx context.Context, query string, columns []Column, affected func(row int)) error {
	for i, column := range columns {
		query = strings.ReplaceAll(query, "new."+column.Name, fmt.Sprintf("?%d", i+1))
	}
	r := c.Runner.(stdRunner) // SQLite has no other
	ctx = r.guard(ctx)
	statement, err := r.on.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()

	args := make([]any, len(columns))
	for row := range columns[0].len() {
		for i, column := range columns {
			if column.Texts != nil {
				args[i] = column.Texts[row]
			} else {
				args[i] = column.Ints[row]
			}
		}
		result, err := statement.ExecContext(ctx, args...)
		if err != nil {
			return err
		}
		if n, _ := result.RowsAffected(); n > 0 { // SQLite always knows
			affected(row)
		}
	}
	return nil
}

func names(columns []Column, prefix string) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = prefix + c.Name
	}
	return strings.Join(list, ", ")
}
