// Package process runs children that can be held before their program's first
// instruction, and that end with bpfsh however it ends.
package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/bpfsh/bpfsh/internal/kernel/lineage"
	"github.com/bpfsh/bpfsh/internal/kernel/memlock"
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
)

// Options describe a child.
type Options struct {
	Argv []string
	Env  []string
	// Dir is the working directory, or "" for bpfsh's.
	Dir string
	// Hold stops the child after exec, until Start.
	Hold bool
	// Stdin is /dev/null if nil.
	Stdin *os.File
	// The child gets an *os.File as it is, and a pipe to any other writer.
	Stdout, Stderr io.Writer
	// ExtraFiles become descriptors 3 and up.
	ExtraFiles []*os.File
}

// Command is Argv[0] as bpfsh finds it from its own working directory.
func (o Options) Command() string {
	if name := o.Argv[0]; o.Dir != "" && strings.Contains(name, "/") && !filepath.IsAbs(name) {
		return o.Dir + "/" + name
	}
	return o.Argv[0]
}

// resolveDir checks Dir now, as exec's error would seem to be about the program, and sets PWD to match.
func (o *Options) resolveDir() error {
	dir, err := filepath.EvalSymlinks(o.Dir + "/.")
	if err == nil {
		o.Dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot run %q in %s: %w", o.Argv[0], o.Dir, err)
	}
	o.Env = slices.Clone(o.Env)
	if i := slices.Index(o.Env, "PWD="+os.Getenv("PWD")); i >= 0 {
		o.Env[i] = "PWD=" + o.Dir
	}
	return nil
}

// Child is a process that Spawn made. Its methods are for one goroutine.
type Child struct {
	Pid int
	// Mark is what the child and its descendants bear.
	Mark lineage.Mark

	// ownGroup is false for a child that reads the terminal, which only the
	// foreground process group may do.
	ownGroup    bool
	held        bool
	interrupted bool // by Signal, and so not by the terminal
	stops       chan syscall.Signal
	done        chan struct{}
	relays      []*relay
	status      Status
	watcher     *watcher.Lease

	mutex    sync.Mutex // held while reaping, so that no signal goes to a reused pid
	reaped   bool
	lifeline lifeline
}

// Status is how a child ended.
type Status struct {
	// Code is the exit status, or 128 plus the signal, as in a shell.
	Code   int
	Signal syscall.Signal // 0 unless one killed the child
}

// SignalName is such as "SIGKILL", or "" if the child exited.
func (s Status) SignalName() string {
	if name := unix.SignalName(s.Signal); name != "" || s.Signal == 0 {
		return name
	}
	return fmt.Sprintf("signal %d", s.Signal)
}

func (s Status) String() string {
	if s.Signal != 0 {
		return "was killed by " + s.SignalName()
	}
	return fmt.Sprintf("exited with status %d", s.Code)
}

// Spawn runs a program, found in PATH. The caller must Close the child.
func Spawn(options Options) (*Child, error) {
	if options.Dir != "" {
		if err := options.resolveDir(); err != nil {
			return nil, err
		}
	}
	path, err := exec.LookPath(options.Command())
	if err != nil {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		return nil, fmt.Errorf("cannot run %q: %w", options.Argv[0], err)
	}
	c := &Child{
		ownGroup: options.Stdin == nil || !term.IsTerminal(int(options.Stdin.Fd())),
		held:     options.Hold,
		stops:    make(chan syscall.Signal, 1),
		done:     make(chan struct{}),
	}
	if c.watcher, err = watcher.Hold(); err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", options.Argv[0], err)
	}
	if err := c.launch(path, options); err != nil {
		c.letGo()
		return nil, fmt.Errorf("cannot run %q: %w", options.Argv[0], err)
	}
	memlock.RestoreIn(c.Pid)
	c.lifeline, err = newLifeline(c.target())
	go c.reap()
	if err == nil && c.held {
		err = c.awaitExec()
	}
	if err == nil && !options.Hold {
		err = c.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot run %q: %w", options.Argv[0], err), c.Close())
	}
	return c, nil
}

func (c *Child) launch(path string, options Options) (err error) {
	if c.held {
		if err := checkHoldable(path); err != nil {
			return err
		}
	}
	stdin := options.Stdin
	if stdin == nil {
		if stdin, err = os.Open(os.DevNull); err != nil {
			return err
		}
		defer stdin.Close()
	}
	files := []uintptr{stdin.Fd()}
	for _, writer := range []io.Writer{options.Stdout, options.Stderr} {
		file, direct := writer.(*os.File)
		if !direct {
			var r *relay
			if r, file, err = newRelay(writer); err != nil {
				return err
			}
			defer file.Close()
			c.relays = append(c.relays, r)
		}
		files = append(files, file.Fd())
	}
	for _, file := range options.ExtraFiles {
		files = append(files, file.Fd())
	}
	err = onParentThread(func() error {
		return c.forkMarked(path, func() (err error) {
			c.Pid, err = syscall.ForkExec(path, options.Argv, &syscall.ProcAttr{
				Dir:   options.Dir,
				Env:   options.Env,
				Files: files,
				Sys:   &syscall.SysProcAttr{Ptrace: c.held, Setpgid: c.ownGroup, Pdeathsig: syscall.SIGKILL},
			})
			return err
		})
	})
	switch {
	case c.held && errors.Is(err, syscall.EPERM):
		return errNoPtrace
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w; a script needs a #! line", err)
	}
	return err
}

// target is what kill(2) calls the child and, where it can, its descendants.
func (c *Child) target() int {
	if c.ownGroup {
		return -c.Pid
	}
	return c.Pid
}

// reap reports the child's ptrace stops, and then its end.
func (c *Child) reap() {
	defer close(c.done)
	for ended := false; !ended; {
		ended = c.collect()
		c.noteCollected(ended)
	}
	for _, r := range c.relays {
		r.flush()
	}
}

func (c *Child) collect() (ended bool) {
	var info unix.Siginfo
	if err := unix.Waitid(unix.P_PID, c.Pid, &info, unix.WEXITED|unix.WNOWAIT, nil); errors.Is(err, unix.EINTR) {
		return false
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var status unix.WaitStatus
	switch pid, err := unix.Wait4(c.Pid, &status, unix.WNOHANG, nil); {
	case err != nil: // a program that embeds bpfsh reaped it first
		c.status = Status{Code: -1}
	case pid == 0:
		return false
	case status.Stopped():
		select {
		case c.stops <- status.StopSignal():
		default:
		}
		return false
	case status.Signaled():
		c.status = Status{128 + int(status.Signal()), status.Signal()}
	default:
		c.status = Status{Code: status.ExitStatus()}
	}
	c.reaped = true
	if !c.ownGroup || unix.Kill(c.target(), 0) != nil {
		c.lifeline.cut()
	}
	return true
}

// Done is closed once the child has ended and its output has been written.
func (c *Child) Done() <-chan struct{} { return c.done }

// Status returns how the child ended, if it has.
func (c *Child) Status() (status Status, ended bool) {
	select {
	case <-c.done:
		return c.status, true
	default:
		return Status{}, false
	}
}

// Pin lets a held child run only on these CPUs.
func (c *Child) Pin(cpus []int) error {
	var want, got unix.CPUSet
	for _, cpu := range cpus {
		if cpu >= 0 {
			want.Set(cpu)
		}
	}
	// The kernel drops offline CPUs from a set without a word, so read it back.
	err := unix.SchedSetaffinity(c.Pid, &want)
	if err == nil {
		err = unix.SchedGetaffinity(c.Pid, &got)
	}
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("set the child's CPUs: %w", err)
	}
	for _, cpu := range cpus {
		if cpu < 0 || !got.IsSet(cpu) {
			return fmt.Errorf("CPU %d is not online, or not in the child's cpuset; see kernel.cpus", cpu)
		}
	}
	return nil
}

// Signal sends a signal to the child alone, unless it has ended.
func (c *Child) Signal(signal syscall.Signal) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.reaped {
		return nil
	}
	if err := unix.Kill(c.Pid, signal); err != nil {
		return fmt.Errorf("signal process %d: %w", c.Pid, err)
	}
	c.interrupted = c.interrupted || signal == syscall.SIGINT
	return nil
}

// Kill ends the child and all its descendants, and waits for them.
func (c *Child) Kill() error {
	neverRan := c.held
	if err := c.Stop(); err != nil || neverRan {
		return err
	}
	return lineage.EndOwn(func(mark lineage.Mark) bool { return mark == c.Mark }, false)
}

// Stop is Kill without the search for orphans that have left the child's group.
func (c *Child) Stop() error {
	var err error
	var tree lineage.Killed
	c.mutex.Lock()
	if !c.reaped {
		if !c.held {
			tree = lineage.EndTree(c.Pid)
		}
		_ = unix.Kill(c.target(), unix.SIGKILL) // the child may have left its group
		err = unix.Kill(c.Pid, unix.SIGKILL)
	}
	c.lifeline.cut()
	c.mutex.Unlock()
	if err != nil {
		return fmt.Errorf("kill process %d: %w", c.Pid, err)
	}
	c.held = false
	select {
	case <-c.done:
		return tree.Wait()
	case <-time.After(lineage.Patience):
		return fmt.Errorf("process %d was killed but has not ended after %s", c.Pid, lineage.Patience)
	}
}

// Gone reports whether the child has ended and left nothing for Release to end.
func (c *Child) Gone() bool {
	if _, ended := c.Status(); !ended {
		return false
	}
	for _, r := range c.relays {
		if !r.finished() {
			return false
		}
	}
	return c.lifeline == nil
}

// Close kills what remains of the child and stops relaying its output.
func (c *Child) Close() error {
	defer c.letGo()
	return c.Kill()
}

// Release is Close for a caller that ends whatever bears the child's Mark.
func (c *Child) Release() error {
	defer c.letGo()
	return c.Stop()
}

func (c *Child) letGo() {
	c.watcher.Close()
	for _, r := range c.relays {
		r.close()
	}
}
