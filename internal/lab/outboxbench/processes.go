package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// inProcesses opens a side whose workers are divided among child processes.
// They are connected and ready before the clock starts.
func inProcesses(side string, processes int) opener {
	return func(ctx context.Context, db *database) contender {
		c := openerOf(side, *workers)(ctx, db)
		children := make([]child, processes)
		for i := range children {
			children[i] = spawn(ctx, errand{Task: "work", Schema: db.schema, Side: side, Workers: max(1, (*workers+i)/processes)})
		}
		for _, child := range children {
			child.line()
		}
		c.start = func(work func()) func() {
			var reports sync.WaitGroup
			for _, child := range children {
				must(fmt.Fprintln(child.in))
				reports.Go(func() {
					for line := child.line(); line != "stopped"; line = child.line() {
						for range must(strconv.Atoi(line)) {
							work()
						}
					}
					check(child.cmd.Wait())
				})
			}
			return func() {
				for _, child := range children {
					check(child.in.Close())
				}
				reports.Wait()
			}
		}
		return c
	}
}

// work runs workers from the first line of input to its end, and prints how much they do.
func (e errand) work(ctx context.Context) {
	db := connect(ctx, e.Schema, 8) // so that all fit in PostgreSQL's default of 100
	defer db.pool.Close()
	c := openerOf(e.Side, e.Workers)(ctx, db)
	fmt.Println("ready")
	must(os.Stdin.Read(make([]byte, 1)))

	var worked atomic.Int64
	var ended atomic.Bool
	stop := c.start(func() { worked.Add(1) })
	go func() {
		must(io.Copy(io.Discard, os.Stdin))
		stop()
		ended.Store(true)
	}()
	for last := false; !last; time.Sleep(5 * time.Millisecond) {
		last = ended.Load()
		if n := worked.Swap(0); n > 0 {
			fmt.Println(n)
		}
	}
	fmt.Println("stopped")
}
