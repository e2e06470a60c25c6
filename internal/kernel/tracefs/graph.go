package tracefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

const (
	forkOption       = "options/function-fork"
	interruptsOption = "options/funcgraph-irqs"
	// neverMicros is a threshold that no call reaches, so that the tracer records nothing.
	neverMicros = "1000000000000"
)

// GraphOptions are the settings that the function graph tracer had, and gets back.
type GraphOptions struct{ Fork, Interrupts string }

// ClaimGraph checks that nobody uses the machine's one tracer. No other bpfsh can claim it until lock is closed.
func ClaimGraph() (lock io.Closer, before GraphOptions, err error) {
	tracers, err := read("available_tracers")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, before, err
	} else if !slices.Contains(strings.Fields(tracers), "function_graph") {
		return nil, before, fault.Unsupportedf("the function graph tracer (CONFIG_FUNCTION_GRAPH_TRACER) is not built into this kernel; %s", errno.TryAnotherKernel)
	}
	file, err := openToWrite("current_tracer", 0)
	if err != nil {
		return nil, before, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, before, errors.New("another bpfsh is using the kernel's one function graph tracer")
	}
	for _, name := range []string{
		"current_tracer", "set_event", "tracing_thresh", "max_graph_depth", "set_ftrace_pid", "set_ftrace_notrace_pid",
		"set_ftrace_filter", "set_ftrace_notrace", "set_graph_function", "set_graph_notrace",
	} {
		text, err := read(name)
		if err != nil {
			return nil, before, err
		}
		if text = strings.TrimSpace(text); !strings.HasPrefix(text, "####") && !slices.Contains([]string{"", "nop", "0", "no pid"}, text) {
			return nil, before, fmt.Errorf("the kernel's one function graph tracer is in use: %s in tracefs has %.40q", name, text)
		}
	}
	if before.Fork, err = read(forkOption); err == nil {
		before.Interrupts, err = read(interruptsOption)
	}
	return file, before, err
}

// StartGraph has the calls beneath some functions return through return_to_handler. It records nothing.
// With threads, which it calls until no new one appears, that is only in them and their descendants.
func StartGraph(roots []string, threads func() []int) error {
	err := errors.Join(set("tracing_thresh", neverMicros), set(forkOption, "1"))
	for _, root := range roots {
		if err = errors.Join(err, add("set_graph_function", root)); errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("%s matches no function that ftrace can hook", root)
		}
	}
	for listed := map[int]bool{}; err == nil && threads != nil; {
		unlisted := slices.DeleteFunc(threads(), func(id int) bool { return listed[id] })
		if len(unlisted) == 0 {
			break
		}
		for _, id := range unlisted {
			listed[id] = true
		}
		err = add("set_ftrace_pid", strings.Trim(fmt.Sprint(unlisted), "[]"))
	}
	if err != nil {
		return err
	}
	return errors.Join(set("current_tracer", "function_graph"), set(interruptsOption, "0"))
}

// StopGraph leaves the tracer as ClaimGraph found it.
func StopGraph(before GraphOptions) error {
	return errors.Join(
		set("current_tracer", "nop"), set("set_ftrace_pid", ""), set("set_graph_function", ""), set("tracing_thresh", "0"),
		set(forkOption, before.Fork), set(interruptsOption, before.Interrupts),
	)
}

func set(path, text string) error { return write(path, unix.O_TRUNC, text) }
func add(path, text string) error { return write(path, unix.O_APPEND, text) }

func write(path string, mode int, text string) error {
	file, err := openToWrite(path, mode)
	if err != nil {
		return err
	}
	if text != "" {
		_, err = file.WriteString(strings.TrimSpace(text) + "\n")
	}
	return errors.Join(err, file.Close())
}

func openToWrite(path string, mode int) (*os.File, error) {
	top, err := root()
	if err != nil {
		return nil, err
	}
	fd, err := unix.Openat(top, path, unix.O_WRONLY|unix.O_CLOEXEC|mode, 0)
	if err != nil {
		return nil, errno.Explain(err, "write "+path+" in tracefs")
	}
	return os.NewFile(uintptr(fd), path), nil
}
