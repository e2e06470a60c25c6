// Package waitlib declares the builtins that wait.
package waitlib

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/processlib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var tickClass = api.NewClass[*tickValue](api.Doc{
	Signature: "tick",
	Text:      "The end of one interval of `every`.",
	Example:   "for tick in every(0.05, until = spawn([\"sleep\", \"0.12\"])):\n    printf(\"%d: %.3f s\\n\", tick.count, tick.seconds)",
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(tickClass.Kind)
	globals.Func(api.Doc{
		Signature: "sleep(seconds)",
		Text:      "Pauses, delivering events. Ctrl-C cancels the script; `wait` lets it go on.",
		Example:   "sleep(0.05)",
	}, func(call *api.Call) (starlark.Value, error) {
		var seconds secondsArg
		if err := call.Unpack(&seconds); err != nil {
			return nil, err
		}
		return nil, deliverFor(call.Thread, context.Background(), time.Duration(seconds))
	})
	globals.Func(api.Doc{
		Signature: "wait(seconds=None, until=None)",
		Text: "Delivers events until Ctrl-C, SIGTERM or a probe's `exit()`, which ends only the wait, so that the script can print its results. " +
			"It also ends after `seconds`, or when `until` does, whatever its status: a child, or the pid of any process. A held child is started.",
		Example: "wait(0.05)\nwait(until = spawn([\"true\"]))",
	}, func(call *api.Call) (starlark.Value, error) {
		seconds := secondsArg(math.MaxInt64)
		var until untilArg
		if err := call.Unpack(&seconds, &until); err != nil {
			return nil, err
		}
		stopped, release, err := until.begin(call.State)
		defer release()
		if err != nil {
			return nil, err
		}
		return nil, deliverFor(call.Thread, stopped, time.Duration(seconds))
	})
	globals.Func(api.Doc{
		Signature: "every(seconds, until=None, duration=None)",
		Text: "For a `for` loop: delivers events, and gives a `tick` at each multiple of `seconds`, without drift. " +
			"Ctrl-C, SIGTERM, a probe's `exit()`, the end of `until` (a child, which is started if held, or a pid) or the passing of `duration` seconds ends only the loop, " +
			"after one last tick for the unfinished interval. A body that overruns skips ticks, so divide by `tick.seconds` for a rate.",
		Example: "for tick in every(0.05):\n    print(tick.count)\n    if tick.count == 3:\n        break",
	}, func(call *api.Call) (starlark.Value, error) {
		var seconds secondsArg
		var until untilArg
		duration := secondsArg(math.MaxInt64)
		if err := call.Unpack(&seconds, &until, &duration); err != nil {
			return nil, err
		}
		if seconds == 0 {
			return nil, errors.New("seconds must be more than 0")
		}
		return &ticksValue{call.State, time.Duration(seconds), time.Duration(duration), until}, nil
	})

	tickClass.Attr(api.Doc{Signature: "count", Text: "1 for the first tick, 2 for the next, and so on."},
		func(t *tickValue) (starlark.Value, error) { return starlark.MakeInt(t.count), nil })
	tickClass.Attr(api.Doc{Signature: "seconds", Text: "The measured length of this interval."},
		func(t *tickValue) (starlark.Value, error) { return starlark.Float(t.interval.Seconds()), nil })
	tickClass.Attr(api.Doc{Signature: "elapsed", Text: "Seconds since the loop began."},
		func(t *tickValue) (starlark.Value, error) { return starlark.Float(t.elapsed.Seconds()), nil })
	tickClass.Attr(api.Doc{Signature: "last", Text: "Whether the loop was stopped during this interval, which is then shorter."},
		func(t *tickValue) (starlark.Value, error) { return starlark.Bool(t.last), nil })
}

// deliverFor delivers events for a time, or until stopped ends.
func deliverFor(thread *starlark.Thread, stopped context.Context, duration time.Duration) error {
	over, cancel := context.WithTimeout(stopped, duration)
	defer cancel()
	return script.Of(thread).Wait(thread, over.Done())
}

// secondsArg is a number of seconds, or a duration from the time module.
type secondsArg time.Duration

func (a *secondsArg) Unpack(value starlark.Value) error {
	seconds, ok := starlark.AsFloat(value)
	if duration, isDuration := value.(startime.Duration); isDuration {
		seconds, ok = time.Duration(duration).Seconds(), true
	}
	switch {
	case !ok:
		return fmt.Errorf("got %s, want a number of seconds", value.Type())
	case !(seconds >= 0):
		return fmt.Errorf("got %s, want 0 or more", value)
	}
	const century = 100 * 365 * 24 * 3600
	*a = secondsArg(math.Round(min(seconds, century) * float64(time.Second)))
	return nil
}

// untilArg is a child or another process whose end also ends a wait.
type untilArg struct {
	child *processlib.Child
	other unpack.Process
}

func (a *untilArg) Unpack(value starlark.Value) error {
	if _, isPID := value.(starlark.Int); isPID {
		return a.other.Unpack(value)
	}
	var ok bool
	if a.child, ok = value.(*processlib.Child); !ok {
		return fmt.Errorf("got %s, want a child from spawn, or a pid", value.Type())
	}
	return nil
}

// begin starts the child. The context ends with it, or on Ctrl-C or SIGTERM.
// The caller must call release, even after an error.
func (a untilArg) begin(state *script.State) (stopped context.Context, release func(), err error) {
	interrupted, releaseSignals := state.CatchStop()
	if a.child == nil && a.other.Process == nil {
		return interrupted, releaseSignals, nil
	}
	stopped, stop := context.WithCancel(interrupted)
	if a.child == nil {
		return stopped, func() { stop(); releaseSignals() }, a.other.OnEnd(stopped, stop)
	}
	go func() {
		defer stop()
		select {
		case <-a.child.Process.Done():
			a.child.YieldToInterrupt(stopped)
		case <-stopped.Done():
		}
	}()
	return stopped, releaseSignals, a.child.Start(state)
}

// ticksValue is what every returns. Each loop over it starts its own clock.
type ticksValue struct {
	state    *script.State
	period   time.Duration
	duration time.Duration
	until    untilArg
}

func (t *ticksValue) String() string {
	return fmt.Sprintf("<a tick every %s, for a for loop>", t.period)
}

func (t *ticksValue) Type() string { return "ticks" }

func (t *ticksValue) Freeze() {}

func (t *ticksValue) Truth() starlark.Bool { return true }

func (t *ticksValue) Hash() (uint32, error) { return 0, errors.New("unhashable type: ticks") }

// Plain keeps JSON from running the loop.
func (t *ticksValue) Plain() (starlark.Value, error) { return starlark.String(t.String()), nil }

func (t *ticksValue) Iterate() starlark.Iterator {
	loop := &tickLoop{thread: t.state.Thread(), period: t.period, duration: t.duration, start: time.Now(), previous: &tickValue{}}
	loop.stopped, loop.release, loop.err = t.until.begin(t.state)
	return loop
}

type tickLoop struct {
	thread   *starlark.Thread
	period   time.Duration
	duration time.Duration
	start    time.Time
	previous *tickValue
	stopped  context.Context
	release  func()
	err      error
}

func (l *tickLoop) Next(next *starlark.Value) bool {
	if l.previous.last {
		return false
	}
	if l.err == nil {
		due := min(l.previous.elapsed.Truncate(l.period)+l.period, l.duration)
		l.err = deliverFor(l.thread, l.stopped, due-time.Since(l.start))
	}
	if l.err != nil {
		script.Fail(l.thread, l.err)
		return false
	}
	elapsed := time.Since(l.start)
	tick := &tickValue{count: l.previous.count + 1, elapsed: elapsed, interval: elapsed - l.previous.elapsed, last: l.stopped.Err() != nil || elapsed >= l.duration}
	tick.Object = tickClass.Of(tick)
	*next, l.previous = tick, tick
	return true
}

func (l *tickLoop) Done() { l.release() }

type tickValue struct {
	api.Object
	count             int
	elapsed, interval time.Duration
	last              bool
}

func (t *tickValue) String() string {
	return fmt.Sprintf("<tick %d at %.3f s>", t.count, t.elapsed.Seconds())
}
