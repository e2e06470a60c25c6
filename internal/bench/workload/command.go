package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
)

// Command is a workload that runs a program to its end. It is timed by the
// wall clock from the program's first instruction, since it may sleep or fork.
type Command struct {
	Argv  []string
	Place Place
	// Failed makes the error for a run that ends badly.
	Failed func(status process.Status, stderr []byte) error

	running sync.Mutex
	closed  bool
}

// Run implements Workload.
func (c *Command) Run(ctx context.Context, n int) (took time.Duration, err error) {
	c.running.Lock()
	defer c.running.Unlock()
	if c.closed {
		return 0, errClosed
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	for range n {
		part, err := c.runOnce(ctx, null)
		if err != nil {
			return 0, err
		}
		took += part
	}
	return took, nil
}

func (c *Command) runOnce(ctx context.Context, stdout io.Writer) (_ time.Duration, err error) {
	var stderr tail
	child, err := process.Spawn(process.Options{Argv: c.Argv, Env: os.Environ(), Hold: true, Stdout: stdout, Stderr: &stderr})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, child.Close()) }()
	if err := c.Place.put(child); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := child.Start(); err != nil {
		return 0, err
	}
	select {
	case <-child.Done():
	case <-ctx.Done():
		return 0, fmt.Errorf("run %s: %w", c.Argv[0], context.Cause(ctx))
	}
	took := time.Since(start)
	if status, _ := child.Status(); status.Code != 0 {
		return 0, c.Failed(status, stderr.bytes())
	}
	return took, nil
}

// Scopes implements Workload.
func (c *Command) Scopes() ([]perfevent.Scope, error) {
	if c.Place.Cgroup == nil {
		return nil, errors.New("events are counted in a command's cgroup, which holds its children too; give bench.command a cgroup= of its own")
	}
	return []perfevent.Scope{{Cgroup: c.Place.Cgroup}}, nil
}

// Close implements Workload. Cancel a run first.
func (c *Command) Close() error {
	c.running.Lock()
	defer c.running.Unlock()
	c.closed = true
	return nil
}

// tail keeps the end of what is written to it.
type tail struct {
	mutex sync.Mutex
	kept  []byte
}

func (t *tail) Write(data []byte) (int, error) {
	const most = 4096
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(0, len(t.kept)-most):]
	return len(data), nil
}

func (t *tail) bytes() []byte {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.kept
}
