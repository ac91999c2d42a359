package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
)

func TestNumbersAreDecimal(t *testing.T) {
	d := atSQLite(t)
	for i := range 11 {
		d.Add("acme", retry.Key(fmt.Sprint("key-", i)))
	}
	for _, ten := range []string{"010", "+10", " 10\r\n", "\u00a010"} {
		assert.Len(t, d.run("list --limit", ten).column(0), 10, ten)
	}
	r := d.Add("acme", "waiting")
	d.run("cancel --why over --revision 010", string(r.ID)).fails(4, "not 10")
	for _, line := range []string{"list --limit", "cancel --why over --revision", "migrate --sql sqlite --from"} {
		for _, text := range []string{"0x10", "0b1", "0o7", "1_0", "1,000", "1.000", "1e2", "", "１０", "99999999999999999999"} {
			d.run(line, text).fails(2, fmt.Sprintf("%q is not a whole number", text))
		}
	}
}

func TestAFlagThatTakesOneValueIsGivenOnce(t *testing.T) {
	d := atSQLite(t)
	for line, flag := range map[string]string{
		"list --action a --action b": "action", "counts --lane a --lane a": "lane", "list --db other.db": "db", "list --json --json=false": "json",
		"inbox show k --account a --account b": "account", "prune --older-than 1y --older-than 1s": "older-than",
	} {
		d.run(line).fails(2, "--"+flag+" is given twice")
	}
	t.Setenv("RETRYCTL_DB", "other.db")
	d.run("list --state blocked --state failed --account a --account b").ok()
}
