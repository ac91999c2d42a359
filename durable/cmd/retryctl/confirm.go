package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
)

// yesFlag is on each command that cannot be undone.
type yesFlag struct {
	Yes bool `help:"Do not ask first."`
}

var (
	errDeclined    = errors.New("nothing was changed, because the answer was not yes")
	errInterrupted = errors.New("interrupted")
)

// confirm returns nil only with --yes, or if a person answers yes. It is for a
// command that deletes, or whose command line does not say what it will touch.
func (f yesFlag) confirm(ctx context.Context, s *session, question string) error {
	switch {
	case f.Yes:
		return nil
	case s.keyboard == nil:
		return usage("nothing was changed, because there is no terminal to ask at; add --yes to go ahead")
	}
	fmt.Fprintf(s.stderr, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() { // a read from a terminal cannot be interrupted
		line, _ := bufio.NewReader(s.keyboard).ReadString('\n') // a failure is no yes
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(s.stderr)
		return fmt.Errorf("nothing was changed: %w", errInterrupted)
	case word := <-answer:
		if word != "y" && word != "yes" {
			return errDeclined
		}
		return nil
	}
}

// confirmAtTerminal is confirm for the other commands, which a script runs unasked.
func (f yesFlag) confirmAtTerminal(ctx context.Context, s *session, what string) error {
	if s.keyboard == nil || f.Yes {
		return nil
	}
	s.note("%s", what)
	return f.confirm(ctx, s, "Go ahead?")
}

// cause returns err, or plainer words if a signal is behind it.
func cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errInterrupted
	}
	return err
}
