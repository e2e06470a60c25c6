package exportlib

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.starlark.net/starlark"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/inguest"
	"github.com/bpfsh/bpfsh/internal/output/systrace"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const syscallLogExample = "log = export.syscalls()\n"

var syscallLogClass = api.NewClass[*syscallLog](api.Doc{
	Signature: "syscall_log",
	Text:      "A writer of decoded system calls. `call_recorder` in `@bpfsh/call_records.star` has probes feed it.",
	Example:   syscallLogExample + "print(log)",
})

func declareSyscalls() {
	exportModule.Func(api.Doc{
		Signature: "syscalls(path=None, json=False, limit=32, calls=[], failed=False, losses={})",
		Text: "A log that has a line for each system call, in strace's notation or as JSON, in a file or on standard output. " +
			"It shows `limit` bytes of each buffer, and may keep to some `calls`, or to those that `failed`. " +
			"`losses` is a map that counts each thread's lost events.",
		Example: syscallLogExample + "log.close()",
	}, newSyscallLog)
	syscallLogClass.Attr(api.Doc{
		Signature: "copies",
		Text:      "The memory that the log needs, as a dict from a call's id to a list of structs, one for each pointer.",
		Example:   syscallLogExample + "print(log.copies[names.syscall.openat])",
	}, (*syscallLog).copies)
	syscallLogClass.Attr(api.Doc{
		Signature: "add",
		Text:      "The function that takes a probe's record, to give to a stream's `on`.",
		Example:   syscallLogExample + "maps.stream().on(log.add)",
	}, (*syscallLog).adder)
	syscallLogClass.Method(api.Doc{
		Signature: "flush()",
		Text:      "Writes the lines that it holds. As text, it adds one for each call that has now been waiting for a second.",
		Example:   syscallLogExample + "log.flush()",
	}, func(l *syscallLog, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		// While the reader is behind, a return may be in the queue.
		if now := monotonic(); now-l.busyAt > behindFor {
			if err := l.printer.ShowWaiting(uint64(max(0, now-time.Second))); err != nil {
				return nil, err
			}
		}
		return nil, l.flush()
	})
	syscallLogClass.Method(api.Doc{
		Signature: "close()",
		Text:      "Adds the calls that have not returned, and ends the log.",
		Example:   syscallLogExample + "log.close()",
	}, func(l *syscallLog, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, errors.Join(l.printer.Finish(), call.Release(l))
	})
}

const (
	mostHeld  = 256 << 10
	behindFor = 100 * time.Millisecond
)

type syscallLog struct {
	api.Object
	printer *systrace.Printer
	held    bytes.Buffer
	to      io.Writer
	file    *os.File
	busyAt  time.Duration // when it last had more lines than it holds
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
	return time.Duration(now.Nano())
}

func newSyscallLog(call *api.Call) (_ starlark.Value, err error) {
	var path string
	var calls *starlark.List
	var losses starlark.Mapping = new(starlark.Dict)
	options := systrace.Options{Limit: 32, Boot: time.Now().Add(-monotonic())}
	if err := call.Unpack(&path, &options.JSON, &options.Limit, &calls, &options.OnlyFailed, &losses); err != nil {
		return nil, err
	}
	if options.Limit < 1 || options.Limit > systrace.MostBytes {
		return nil, fmt.Errorf("limit is %d, and must be from 1 to %d", options.Limit, systrace.MostBytes)
	}
	for i := 0; calls != nil && i < calls.Len(); i++ {
		name, ok := starlark.AsString(calls.Index(i))
		if !ok {
			return nil, fmt.Errorf("calls: got %s, want names", calls.Index(i).Type())
		}
		options.Calls = append(options.Calls, name)
	}
	options.Losses = func(thread uint64) (count uint64) {
		if value, found, _ := losses.Get(starlark.MakeUint64(thread)); found {
			_ = starlark.AsInt(value, &count) // anything else counts nothing
		}
		return count
	}
	l := &syscallLog{to: call.Stdout}
	l.Object, l.printer = syscallLogClass.Of(l), systrace.NewPrinter(&l.held, options)
	switch fd, isDescriptor := atomicfile.Descriptor(path); {
	case path == "", isDescriptor && fd == unix.Stdout:
	case isDescriptor && fd == unix.Stderr:
		l.to = call.Stderr
	default:
		if info, _ := os.Stat(path); info == nil || info.Mode().IsRegular() {
			err = inguest.CheckLasting(filepath.Dir(path))
		}
		if err == nil { // without O_NONBLOCK, a FIFO that nobody reads could not be interrupted
			l.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NONBLOCK, 0o666)
		}
		if l.to = l.file; err != nil {
			return nil, err
		}
	}
	call.Own(l)
	return l, nil
}

func (l *syscallLog) String() string { return "<syscall_log>" }

func (l *syscallLog) copies() (starlark.Value, error) {
	all, byID := systrace.Copies(l.printer.Limit), new(starlark.Dict)
	for _, id := range slices.Sorted(maps.Keys(all)) {
		var list []starlark.Value
		for _, c := range all[id] {
			list = append(list, structlib.Of(starlark.StringDict{
				"shape": starlark.MakeInt(int(c.Shape)), "argument": starlark.MakeInt(c.Argument), "written": starlark.Bool(c.Written),
				"count": starlark.MakeInt(c.Count), "size": starlark.MakeInt(c.Size), "most": starlark.MakeInt(c.Most),
			}))
		}
		if err := byID.SetKey(starlark.MakeUint64(id), starlark.NewList(list)); err != nil {
			return nil, err
		}
	}
	return byID, nil
}

// recordAdder is a log's add, which a stream can call without making a script value.
type recordAdder struct {
	*starlark.Builtin
	log *syscallLog
}

func (l *syscallLog) adder() (starlark.Value, error) {
	adder := recordAdder{log: l}
	adder.Builtin = starlark.NewBuiltin("add", func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		var record starlark.Bytes
		if err := starlark.UnpackArgs("add", args, kwargs, "record", &record); err != nil {
			return nil, err
		}
		return starlark.None, adder.TakeRecord([]byte(record))
	})
	return adder, nil
}

func (a recordAdder) TakeRecord(record []byte) error {
	err := a.log.printer.Add(record)
	if err == nil && a.log.held.Len() >= mostHeld {
		err = a.log.flush()
		a.log.busyAt = monotonic()
	}
	return err
}

func (l *syscallLog) flush() error {
	_, err := l.held.WriteTo(l.to)
	return err
}

func (l *syscallLog) Close() error {
	err := l.flush()
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	return err
}
