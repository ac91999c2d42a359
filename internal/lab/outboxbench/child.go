package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// errandVariable holds, as JSON, the errand of a child process.
const errandVariable = "OUTBOXBENCH_ERRAND"

// An errand is what a child process of this binary is to do.
type errand struct {
	Task         string // work, migrate or relay
	Schema, Path string // of its database
	Side         string
	Workers      int

	Poll, Latency time.Duration
	Relay         string
}

// runErrand reports whether this process is a child, once it has done its errand.
func runErrand(ctx context.Context) bool {
	text := os.Getenv(errandVariable)
	if text == "" {
		return false
	}
	var e errand
	check(json.Unmarshal([]byte(text), &e))
	*poll, relayAddress = e.Poll, e.Relay
	map[string]func(errand, context.Context){"work": errand.work, "migrate": errand.migrate, "relay": errand.relay}[e.Task](e, ctx)
	return true
}

// A child ends when its input does, so none outlives this process.
type child struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func spawn(ctx context.Context, e errand) child {
	e.Poll, e.Relay = *poll, relayAddress
	cmd := exec.CommandContext(ctx, must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), errandVariable+"="+string(must(json.Marshal(e)))), os.Stderr
	c := child{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	return c
}

func (c child) line() string { return strings.TrimSpace(must(c.out.ReadString('\n'))) }

func (c child) end() {
	check(c.in.Close())
	check(c.cmd.Wait())
}
