// Package processlib declares run and spawn.
package processlib

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var childClass = api.NewClass[*Child](api.Doc{
	Signature: "child",
	Text: "A process made by `spawn` or `run`. It and its descendants, daemons too, are killed when the script or the test ends, " +
		"even by `kill -9`. A child whose input is the terminal shares bpfsh's process group, so Ctrl-C reaches it.",
	Example: "child = spawn([\"true\"])\nprint(child.pid, child.wait().status)",
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(childClass.Kind)
	globals.Func(api.Doc{
		Signature: "spawn(argv, cgroup=None, cpu=None, env=None, capture=False, cwd=None, stdin=None)",
		Text: "Makes a child and holds it before its program's first instruction, so that a probe attached with `pid=child.pid` " +
			"sees all that the program does and nothing else. `argv` is a list of strings and never goes through a shell. " +
			"`cgroup` and `cpu` (an id or a list of ids) apply before the program runs. `env` is a dict of changes to bpfsh's " +
			"environment, where None removes a variable. `capture=True` keeps the output in `.stdout` and `.stderr` and gives the child no input. " +
			"`stdin` is a string or bytes for it to read. `cwd` is its working directory, where a relative `argv[0]` with a slash starts too.",
		Example: "child = spawn([\"echo\", \"hello\"], capture = True)\n# Attach probes with pid = child.pid here.\nchild.wait()\nprint(child.stdout)",
	}, func(call *api.Call) (starlark.Value, error) {
		var args childArgs
		if err := call.Unpack(&args.argv, &args.cgroup, &args.cpu, &args.env, &args.capture, &args.cwd, &args.stdin); err != nil {
			return nil, err
		}
		return args.spawn(call, true)
	})
	globals.Func(api.Doc{
		Signature: "run(argv, cgroup=None, cpu=None, env=None, capture=False, check=True, cwd=None, stdin=None)",
		Text: "Runs a command as `spawn` does, delivers events until it ends, and returns the child. " +
			"A status other than 0 is an error unless `check=False`.",
		Example: "print(run([\"uname\", \"-r\"], capture = True).stdout)\nprint(run([\"false\"], check = False).status)",
	}, runChild)

	childClass.Attr(api.Doc{Signature: "pid", Text: "The process id, which is final from the start."},
		func(c *Child) (starlark.Value, error) { return starlark.MakeInt(c.Process.Pid), nil })
	childClass.Attr(api.Doc{Signature: "status", Text: "The exit status, 128 plus the number of the signal that killed the child, or None until it has ended."},
		func(c *Child) (starlark.Value, error) {
			if status, ended := c.Process.Status(); ended {
				return starlark.MakeInt(status.Code), nil
			}
			return starlark.None, nil
		})
	childClass.Attr(api.Doc{Signature: "signal", Text: "The name of the signal that killed the child, such as `\"SIGKILL\"`, or None."},
		func(c *Child) (starlark.Value, error) {
			if status, _ := c.Process.Status(); status.Signal != 0 {
				return starlark.String(status.SignalName()), nil
			}
			return starlark.None, nil
		})
	childClass.Attr(api.Doc{Signature: "stdout", Text: "The output so far, or None without `capture=True`."},
		func(c *Child) (starlark.Value, error) { return c.stdout.value(), nil })
	childClass.Attr(api.Doc{Signature: "stderr", Text: "The error output so far, or None without `capture=True`."},
		func(c *Child) (starlark.Value, error) { return c.stderr.value(), nil })
	childClass.Method(api.Doc{
		Signature: "start()",
		Text:      "Lets the child run, without waiting for it. Returns the child.",
		Example:   "child = spawn([\"sleep\", \"60\"]).start()\nprint(child.status)",
	}, func(c *Child, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return c, c.Start(call.State)
	})
	childClass.Method(api.Doc{
		Signature: "wait(check=True)",
		Text:      "Starts the child if it is held, delivers events until it ends, and returns it. A status other than 0 is an error unless `check=False`.",
		Example:   "print(spawn([\"false\"]).wait(check = False).status)",
	}, func(c *Child, call *api.Call) (starlark.Value, error) {
		check := true
		if err := call.Unpack(&check); err != nil {
			return nil, err
		}
		return c, c.wait(call, check)
	})
	childClass.Method(api.Doc{
		Signature: `kill(signal="SIGKILL")`,
		Text: "Ends the child and its descendants with SIGKILL, and waits until they have gone. Any other signal, given by name or number, " +
			"goes to the child alone, and is not waited for; a held child gets it once it is started. A child that has ended gets none.",
		Example: "child = spawn([\"sleep\", \"60\"]).start()\nchild.kill(\"SIGTERM\")\nprint(child.wait(check = False).signal)",
	}, func(c *Child, call *api.Call) (starlark.Value, error) {
		signal := signalArg(syscall.SIGKILL)
		if err := call.Unpack(&signal); err != nil {
			return nil, err
		}
		if syscall.Signal(signal) != syscall.SIGKILL {
			return nil, c.Process.Signal(syscall.Signal(signal))
		}
		return nil, c.Process.Kill()
	})
}

func runChild(call *api.Call) (starlark.Value, error) {
	var args childArgs
	check := true
	if err := call.Unpack(&args.argv, &args.cgroup, &args.cpu, &args.env, &args.capture, &check, &args.cwd, &args.stdin); err != nil {
		return nil, err
	}
	child, err := args.spawn(call, false)
	if err != nil {
		return nil, err
	}
	if err := child.wait(call, check); err != nil {
		// The script gets no value to end the child with.
		return nil, errors.Join(err, child.Process.Kill(), call.Release(child))
	}
	return child, nil
}

type Child struct {
	api.Object
	Process        *process.Child
	name           string
	stdout, stderr *CapturedOutput
}

func (c *Child) Stop() error { return c.Process.Stop() }

func (c *Child) Close() error { return c.Process.Release() }

func (c *Child) String() string {
	state := "running"
	if status, ended := c.Process.Status(); ended {
		state = status.String()
	} else if c.Process.Held() {
		state = "held"
	}
	return fmt.Sprintf("<child %d (%s) %s>", c.Process.Pid, render.Escape(c.name), state)
}

// Start puts what the script has printed ahead of the child's output.
func (c *Child) Start(state *script.State) error {
	if err := state.Flush(); err != nil {
		return err
	}
	if c.Process.Held() {
		stacks.ExpectHeld(script.Context(state.Running()), state, c.Process.Pid)
	}
	return c.Process.Start()
}

// YieldToInterrupt gives a Ctrl-C that ended the child a moment to reach bpfsh
// too and end ctx, so that the outcome does not depend on which got it first.
func (c *Child) YieldToInterrupt(ctx context.Context) {
	if status, _ := c.Process.Status(); status.Code == fault.StatusInterrupted {
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c *Child) wait(call *api.Call, check bool) error {
	if err := c.Start(call.State); err != nil {
		return err
	}
	if err := call.Wait(call.Thread, c.Process.Done()); err != nil {
		return err
	}
	c.YieldToInterrupt(call.Context())
	if err := context.Cause(call.Context()); err != nil {
		return err
	}
	if c.Process.Gone() {
		if err := call.Release(c); err != nil {
			return err
		}
	}
	if status, _ := c.Process.Status(); check && status.Code != 0 {
		return fmt.Errorf("%s %s (check = False allows that)%s", render.Escape(c.name), status, c.stderr.LastLines())
	}
	return nil
}

// childArgs are the arguments that spawn and run share.
type childArgs struct {
	argv    unpack.Command
	cgroup  cgrouplib.Arg
	cpu     unpack.CPUs
	env     environmentArg
	capture bool
	cwd     string
	stdin   inputArg
}

func (a *childArgs) spawn(call *api.Call, hold bool) (*Child, error) {
	child := &Child{name: a.argv[0]}
	child.Object = childClass.Of(child)
	options := process.Options{
		Argv: a.argv, Env: a.env, Hold: hold || a.cpu != nil || a.cgroup.Cgroup != nil,
		Stdin: call.Stdin, Dir: a.cwd,
	}
	options.Stdout, options.Stderr = call.ChildOutput()
	if a.env == nil {
		options.Env = os.Environ()
	}
	if a.capture {
		child.stdout, child.stderr = new(CapturedOutput), new(CapturedOutput)
		options.Stdin, options.Stdout, options.Stderr = nil, child.stdout, child.stderr
	}
	err := tracer.KeepWatcher(call.State)
	if err != nil {
		return nil, err
	}
	if a.stdin.data != nil {
		if options.Stdin, err = a.stdin.open(); err != nil {
			return nil, err
		}
		defer options.Stdin.Close()
	}
	if !options.Hold {
		stacks.Expect(call.Context(), call.State, options.Command())
	}
	if child.Process, err = process.Spawn(options); err != nil {
		return nil, err
	}
	if err := a.place(child.Process); err != nil {
		return nil, errors.Join(err, child.Close())
	}
	followDescendants(call.State, child.Process.Mark)
	call.Own(child)
	return child, nil
}

// place joins the cgroup first, because joining a cpuset resets the affinity.
func (a *childArgs) place(child *process.Child) error {
	if a.cgroup.Cgroup != nil {
		if err := a.cgroup.Add(child.Pid); err != nil {
			return err
		}
	}
	if a.cpu != nil {
		return child.Pin(a.cpu)
	}
	return nil
}

// environmentArg is bpfsh's environment after a dict of changes.
type environmentArg []string

func (a *environmentArg) Unpack(value starlark.Value) error {
	changes, ok := value.(*starlark.Dict)
	if !ok {
		return fmt.Errorf("got %s, want dict", value.Type())
	}
	*a = append(environmentArg{}, os.Environ()...)
	for key, setting := range changes.Entries() {
		name, ok := starlark.AsString(key)
		if !ok || name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("%s is not the name of a variable", key)
		}
		*a = slices.DeleteFunc(*a, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		if text, ok := starlark.AsString(setting); ok && !strings.Contains(text, "\x00") {
			*a = append(*a, name+"="+text)
		} else if setting != starlark.None {
			return fmt.Errorf("%s: got %s, want None or a string without NUL", key, setting.Type())
		}
	}
	return nil
}

// CapturedOutput is written by the child's relay while the script reads it.
type CapturedOutput struct {
	mutex sync.Mutex
	Text  strings.Builder
}

func (o *CapturedOutput) Write(data []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.Text.Write(data)
}

func (o *CapturedOutput) value() starlark.Value {
	if o == nil {
		return starlark.None
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return starlark.String(o.Text.String())
}

// LastLines is the end of the output, to follow an error's message.
func (o *CapturedOutput) LastLines() string {
	const mostBytes = 1000
	text, _ := starlark.AsString(o.value())
	if text = strings.TrimSpace(text); text == "" {
		return ""
	}
	if len(text) > mostBytes {
		text = "..." + text[len(text)-mostBytes:]
	}
	return "\n" + render.EscapeLines(text)
}
