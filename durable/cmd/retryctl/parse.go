package main

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

// decimal reads every number. The parser's own way takes 010 for 8.
func decimal(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("number", &text); err != nil {
		return err
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, target.Type().Bits())
	if err != nil {
		return fmt.Errorf("%q is not a whole number that it can take; write the digits 0 to 9 alone", text)
	}
	target.SetInt(n)
	return nil
}

var unexpected = regexp.MustCompile(`(?s)^unexpected argument .*?(, did you mean [\w ",]+\?)?$`)

// parseError does not repeat a stray word, which may be a password or a piece of one.
func parseError(err error) error {
	return usage("%s (see retryctl --help)", unexpected.ReplaceAllString(err.Error(), "an argument is neither a command nor the value of a flag$1"))
}
