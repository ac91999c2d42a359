//go:build unix

package inboxcrash_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry/durable/internal/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// plan is what a process is to do: run an outbox if it has SendTo, and otherwise serve.
type plan struct {
	Name, Source    string
	SendTo, Control string // URLs
	Transactional   bool
	Lease, Timeout  time.Duration
}

// TestProcess is the main function of a process. It ends with its standard input.
func TestProcess(t *testing.T) {
	var p plan
	if json.Unmarshal([]byte(os.Getenv("INBOXCRASH_PLAN")), &p) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the test that started it has died
	}()
	if b := storetest.Open(t, p.Source); p.SendTo == "" {
		p.serve(t, b)
	} else {
		box, _ := openSender(t, b.Store, p.SendTo)
		require.NoError(t, box.Run(t.Context()))
	}
}

// process is a plan, and whichever run of this test binary is carrying it out.
type process struct {
	plan
	t      *testing.T
	socket *os.File // to inherit; may be nil

	mu      sync.Mutex
	cmd     *exec.Cmd
	stopped bool
	output  bytes.Buffer
}

// restart kills the process, if it is running, and starts it.
func (p *process) restart() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kill(); p.stopped {
		return
	}
	text, err := json.Marshal(p.plan)
	assert.NoError(p.t, err)
	cmd := exec.Command(os.Args[0], "-test.run=^TestProcess$")
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "INBOXCRASH_PLAN="+string(text)), []*os.File{p.socket}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if _, err = cmd.StdinPipe(); assert.NoError(p.t, err) && assert.NoError(p.t, cmd.Start()) {
		p.cmd = cmd
	}
}

func (p *process) kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // SIGKILL
		_ = p.cmd.Wait()
		p.cmd = nil
	}
}

func (p *process) signal(signal os.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	assert.NoError(p.t, p.cmd.Process.Signal(signal))
	if signal == syscall.SIGSTOP { // its other threads run on until one of them has taken the signal
		_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		assert.NoError(p.t, err)
	}
}

func (p *process) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill()
	p.stopped = true
	if p.t.Failed() || strings.Contains(p.output.String(), "DATA RACE") {
		p.t.Errorf("process %s wrote:\n%s", p.Name, &p.output)
	}
}
