package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Error is a failure of script code, with its place.
type Error struct {
	// Message is the cause alone. It may have several lines.
	Message string
	// File, Line and Column are the place to blame. Line is 0 if there is none.
	File         string
	Line, Column int
	// Backtrace has a line for each active call, outermost first.
	Backtrace []string

	text     string // of the line
	cause    error
	fromCall bool // the backtrace says more than the place does
}

// Error is the report for a user: place, cause, source line and backtrace.
func (e *Error) Error() string {
	if e.Line == 0 {
		return render.EscapeLines(e.Message)
	}
	at := source.Location{File: e.File, Line: e.Line, Column: e.Column, Text: e.text}
	report := (&source.Error{At: at, Err: errors.New(e.Message)}).Error()
	if e.fromCall && len(e.Backtrace) > 0 {
		report += "\nBacktrace (most recent call last):\n  " + strings.Join(e.Backtrace, "\n  ")
	}
	return render.EscapeLines(report)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.cause }

// ExitStatus is the status with which the bpfsh command ends after err.
func ExitStatus(err error) int {
	var exit fault.Exit
	var output outputError
	switch {
	case err == nil:
		return fault.StatusSuccess
	case errors.As(err, &exit):
		return int(exit)
	case errors.As(err, &output) && errors.Is(output, syscall.EPIPE):
		return fault.StatusClosedPipe
	case errors.Is(err, context.DeadlineExceeded):
		return fault.StatusTimeout
	case errors.Is(err, context.Canceled):
		return fault.StatusInterrupted
	case errors.As(err, new(syntax.Error)), errors.As(err, new(resolve.ErrorList)):
		return fault.StatusUsage
	case errors.Is(err, fault.ErrUnsupported):
		return fault.StatusUnsupported
	}
	return fault.StatusFailed
}

// outputError is a failed write to the session's stdout.
type outputError struct{ cause error }

func (e outputError) Error() string        { return "cannot write the output: " + e.cause.Error() }
func (e outputError) Unwrap() error        { return e.cause }
func (e outputError) Is(target error) bool { return target == fault.ErrOutput }

// explain places cause. The error that Starlark returned, if it is another one,
// supplies the call stack when cause has none.
func (s *Session) explain(returned, cause error) error {
	if explained := (*Error)(nil); errors.As(cause, &explained) {
		return cause
	}
	report := &Error{Message: source.Message(cause), cause: cause}
	call := innermostCall(cause)
	if call != nil && !isJoined(cause) {
		report.Message = source.Message(call)
	} else if call == nil {
		call = innermostCall(returned)
	}
	var at source.Location
	var frames []starlark.CallFrame
	if call != nil {
		frames = slices.DeleteFunc(slices.Clone(call.CallStack), func(f starlark.CallFrame) bool { return f.Pos.Line == 0 })
	}
	if len(frames) > 0 {
		at = s.state.Sources.Locate(blame(frames).Pos)
	}
	caller := at

	var placed *source.Error
	var unparsed syntax.Error
	var unresolved resolve.ErrorList
	switch name, undefined := source.Undefined(cause); {
	case errors.As(cause, &placed) && placed.At.Line > 0:
		at, report.Message = placed.At, placed.Err.Error()
	case errors.As(cause, &unparsed):
		at = s.state.Sources.Locate(unparsed.Pos)
		report.Message = "syntax error: " + unparsed.Msg + adviceOnSyntax(at)
	case errors.As(cause, &unresolved):
		at, report.Message = s.state.Sources.Locate(unresolved[0].Pos), describe(unresolved)
	case undefined:
		report.Message += nearest(name, s.main.AttrNames())
	case cause == context.Canceled: //nolint:errorlint // a wrapped one has its own words
		report.Message = "interrupted"
	case cause == context.DeadlineExceeded: //nolint:errorlint // as above
		report.Message = "timed out"
	}
	report.File, report.Line, report.Column, report.text = at.File, at.Line, at.Column, at.Text
	report.Backtrace = backtrace(frames)
	report.fromCall = len(frames) > 1 || len(frames) == 1 && at != caller
	return report
}

// innermostCall finds the deepest call stack in err. A builtin that calls back
// into the script, or a load, wraps the error of the code that it ran.
func innermostCall(err error) *starlark.EvalError {
	var call, inner *starlark.EvalError
	for errors.As(err, &inner) {
		call, err = inner, inner.Unwrap()
	}
	return call
}

// isJoined reports whether err is several errors, all of which must be told.
func isJoined(err error) bool {
	joined, ok := err.(interface{ Unwrap() []error })
	return ok && len(joined.Unwrap()) > 1
}

// blame picks the innermost call in a file that the user can open.
func blame(frames []starlark.CallFrame) starlark.CallFrame {
	for _, frame := range slices.Backward(frames) {
		if !strings.HasPrefix(frame.Pos.Filename(), embeddedPrefix) {
			return frame
		}
	}
	return frames[len(frames)-1]
}

func backtrace(frames []starlark.CallFrame) []string {
	const keep = 10 // at each end of a deep recursion
	var lines []string
	for i, frame := range frames {
		switch omitted := len(frames) - 2*keep; {
		case omitted <= 1 || i < keep || i >= keep+omitted:
			lines = append(lines, fmt.Sprintf("%s: in %s", frame.Pos, frame.Name))
		case i == keep:
			lines = append(lines, fmt.Sprintf("... %d more calls ...", omitted))
		}
	}
	return lines
}

// describe gives the first problem, and the next few with their places.
func describe(problems resolve.ErrorList) string {
	const most = 10
	lines := []string{problems[0].Msg}
	for _, problem := range problems[1:min(len(problems), most)] {
		lines = append(lines, problem.Error())
	}
	if len(problems) > most {
		lines = append(lines, fmt.Sprintf("... and %d more", len(problems)-most))
	}
	return strings.Join(lines, "\n")
}

// suggestNames sorts the resolver's errors, and gives them the hints that it
// cannot, since it does not see the globals.
func suggestNames(err error, in *scope) error {
	var problems resolve.ErrorList
	if !errors.As(err, &problems) {
		return err
	}
	slices.SortStableFunc(problems, func(a, b resolve.Error) int {
		return cmp.Or(cmp.Compare(a.Pos.Line, b.Pos.Line), cmp.Compare(a.Pos.Col, b.Pos.Col))
	})
	names := slices.AppendSeq(in.AttrNames(), maps.Keys(in.defined))
	for i, problem := range problems[:min(len(problems), 10)] {
		if rest, ok := strings.CutPrefix(problem.Msg, "undefined: "); ok {
			name, local, _ := strings.Cut(rest, " (did you mean ")
			local = strings.TrimPrefix(strings.TrimSuffix(local, "?)"), hidden)
			problems[i].Msg = "undefined: " + name + nearest(name, append(names, local))
		}
	}
	return problems
}

// nearest suggests one name only: among so many short ones, the rest are noise.
func nearest(name string, names []string) string {
	if advice := adviceOnName(name); advice != "" {
		return "; " + advice
	}
	near := fault.Near(name, names)
	return fault.Suggest(name, near[:min(len(near), 1)])
}
