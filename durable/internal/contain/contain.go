// Package contain keeps a panic in the application's code from stopping the process.
package contain

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// PanicError is a panic that was contained. Its text quotes the panic's value.
type PanicError struct {
	value any
	Stack string
}

// Run calls f, and returns its panic, or nil.
func Run(f func()) (p *PanicError) {
	defer func() {
		if value := recover(); value != nil {
			p = &PanicError{value, string(debug.Stack())}
		}
	}()
	f()
	return nil
}

func (p *PanicError) Error() string { return fmt.Sprint("panic: ", p.value) }

// Summary is fit for a log. It has the runtime's words, and of any other value only the type.
func (p *PanicError) Summary() string {
	if err, ok := p.value.(runtime.Error); ok {
		return err.Error()
	}
	return fmt.Sprintf("%T", p.value)
}
