package systrace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

// The kinds of record. Each is 64-bit words, of which the first three are its kind, its thread and its time.
// The records of memory go on with an address and the bytes, and come before the event of the same time. Events go on as in parseEvent.
const (
	Memory = iota
	Entered
	Returned
	Signalled
	Ended
	// ExecPath and ExecArguments are the kernel's copies of what an exec was given, which a probe may have been unable to read.
	ExecPath
	ExecArguments
)

const headSize, eventSize = 4 * 8, 14 * 8

type event struct {
	time, pid, tid, id uint64
	// result is also a signal's number, or a thread's status.
	result int64
	// losses is how many events of the thread had been lost by then.
	losses uint64
	args   [6]uint64
}

func wordAt(record []byte, i int) uint64 { return binary.NativeEndian.Uint64(record[8*i:]) }

func parseEvent(record []byte) event {
	e := event{wordAt(record, 2), wordAt(record, 3), wordAt(record, 4), wordAt(record, 5), int64(wordAt(record, 6)), wordAt(record, 7), [6]uint64{}}
	for i := range e.args {
		e.args[i] = wordAt(record, 8+i)
	}
	return e
}

type thread struct {
	key              uint64
	entry            event
	inside, reported bool
	// atEntry belongs to entry, and fresh to the event that is yet to come.
	atEntry, fresh memory
	freshAt        uint64
	bytes          []byte
}

// Options say what a Printer writes.
type Options struct {
	JSON, OnlyFailed bool
	// Limit is how many bytes of a buffer are shown.
	Limit int
	// Boot is when the records' clock was zero.
	Boot time.Time
	// Calls, unless empty, are the names of the only calls to write.
	Calls []string
	// Losses gives how many events of a thread have been lost.
	Losses func(thread uint64) uint64
}

// A Printer writes a line for each call as it returns.
type Printer struct {
	Options
	to      io.Writer
	threads map[uint64]*thread
	last    *thread
	w       writer
	line    []byte
	ends    []int
	// second is the last that was formatted, as clock.
	second int64
	clock  []byte
	zone   string
}

// NewPrinter returns a printer that writes each line to to in one call.
func NewPrinter(to io.Writer, options Options) *Printer {
	return &Printer{Options: options, to: to, threads: map[uint64]*thread{}, w: writer{tables: loadTables(), limit: options.Limit}}
}

// Add takes a probe's record.
func (p *Printer) Add(record []byte) error {
	if len(record) < headSize {
		return fmt.Errorf("a record of %d bytes is too short", len(record))
	}
	kind, key, at := wordAt(record, 0), wordAt(record, 1), wordAt(record, 2)
	if kind > ExecArguments || kind >= Entered && kind <= Ended && len(record) != eventSize {
		return fmt.Errorf("there is no record of kind %d and %d bytes", kind, len(record))
	}
	t := p.threadOf(key)
	if t.freshAt != at {
		t.fresh, t.freshAt = t.fresh[:0], at
	}
	switch kind {
	case Memory:
		t.fresh = append(t.fresh, piece{wordAt(record, 3), t.keep(record[headSize:])})
	case ExecPath, ExecArguments:
		p.completeExec(t, kind, bytes.Clone(record[headSize:]), int(wordAt(record, 3)))
	case Entered:
		t.entry, t.inside, t.reported = parseEvent(record), true, false
		t.atEntry, t.fresh = t.fresh, t.atEntry[:0]
	case Returned:
		return p.returned(t, parseEvent(record))
	case Signalled:
		return p.notice(parseEvent(record), "signal", "---", func(w *writer, n int64) { w.signal(uint64(n)) })
	case Ended:
		delete(p.threads, key)
		p.last = nil
		e := parseEvent(record)
		// After a loss, the return may be what was lost. An exit has none to lose.
		if t.inside && (t.entry.losses == e.losses || strings.HasPrefix(p.callOf(t.entry.id).name, "exit")) {
			if err := p.unfinished(t, ""); err != nil {
				return err
			}
		}
		return p.notice(e, "end", "+++", func(w *writer, n int64) { w.status(unix.WaitStatus(n)) })
	}
	return nil
}

func (p *Printer) threadOf(key uint64) *thread {
	if p.last == nil || p.last.key != key {
		if p.last = p.threads[key]; p.last == nil {
			p.last = &thread{key: key}
			p.threads[key] = p.last
		}
	}
	return p.last
}

// keep copies bytes into a block that many pieces share.
func (t *thread) keep(data []byte) []byte {
	if cap(t.bytes)-len(t.bytes) < len(data) {
		t.bytes = make([]byte, 0, max(len(data), 1024))
	}
	t.bytes = append(t.bytes, data...)
	return t.bytes[len(t.bytes)-len(data):]
}

// completeExec supplies the strings of an exec that were not in memory as it began. count is the new program's argc.
func (p *Printer) completeExec(t *thread, kind uint64, data []byte, count int) {
	c := p.callOf(t.entry.id)
	if !t.inside || c.name != "execve" {
		return
	}
	if kind == ExecPath {
		t.atEntry = append(t.atEntry, piece{t.entry.args[0], data})
		return
	}
	var pointers []uint64
	for {
		word, ok := t.atEntry.at(t.entry.args[1]+uint64(len(pointers)*c.word), c.word)
		if !ok {
			return
		} else if number(word, 0, c.word) == 0 {
			break
		}
		pointers = append(pointers, number(word, 0, c.word))
	}
	// An interpreter's words take the place of the first.
	added := count - len(pointers)
	for i, text := range bytes.SplitAfter(data, []byte{0}) {
		if own := i - added; own < len(pointers) && (own > 0 || added == 0) {
			t.atEntry = append(t.atEntry, piece{pointers[own], text})
		}
	}
}

func (p *Printer) callOf(id uint64) *call {
	if c := p.w.tables.calls[id]; c != nil {
		return c
	}
	return &call{name: fmt.Sprintf("syscall_%#x", uint32(id)), arguments: p.w.tables.raw, word: 8}
}

// outcome is how a call went. Of one that has not returned there is only a note.
type outcome struct {
	returned, timed bool
	result          int64
	took            uint64
	note            string
}

func (o outcome) failed() bool { return o.returned && o.result < 0 && o.result > -sysnames.Limit }

func (p *Printer) returned(t *thread, e event) error {
	o := outcome{returned: true, result: e.result}
	paired := t.inside && t.entry.losses == e.losses
	if t.inside && !paired { // these two leave other registers behind, and are known by that
		name := p.callOf(t.entry.id).name
		paired = strings.HasSuffix(name, "sigreturn") && int32(e.id) == -1 || strings.HasPrefix(name, "execve") && e.result == 0 && e.args == [6]uint64{}
	}
	before := t.fresh
	if t.inside = false; paired {
		t.atEntry = append(t.atEntry, t.fresh...)
		o.timed, o.took, e, before = true, e.time-t.entry.time, t.entry, t.atEntry
	} else if name := p.callOf(e.id).name; e.result == 0 && (strings.HasPrefix(name, "clone") || strings.HasSuffix(name, "fork")) {
		return nil // a new thread begins in its parent's call
	}
	return p.print(e, o, before, t.fresh)
}

func (p *Printer) unfinished(t *thread, note string) error {
	return p.print(t.entry, outcome{note: note}, t.atEntry, nil)
}

// waiting lists the threads that are known to be in a call, of those that wanted picks.
func (p *Printer) waiting(wanted func(*thread) bool) (threads []*thread) {
	for key, t := range p.threads {
		if t.inside && wanted(t) && t.entry.losses == p.Losses(key) {
			threads = append(threads, t)
		}
	}
	slices.SortFunc(threads, func(a, b *thread) int { return cmp.Compare(a.entry.time, b.entry.time) })
	return threads
}

// ShowWaiting writes, once each and only as text, the calls that began before a time and have not returned.
func (p *Printer) ShowWaiting(before uint64) error {
	for _, t := range p.waiting(func(t *thread) bool { return !p.JSON && !t.reported && t.entry.time < before }) {
		t.reported = true
		if err := p.unfinished(t, " <waiting>"); err != nil {
			return err
		}
	}
	return nil
}

// Finish writes the calls that have not returned.
func (p *Printer) Finish() error {
	defer clear(p.threads)
	p.last = nil
	for _, t := range p.waiting(func(*thread) bool { return true }) {
		if err := p.unfinished(t, " <unfinished>"); err != nil {
			return err
		}
	}
	return nil
}

// decode leaves the arguments' text in p.w.out, and the end of each in p.ends.
func (p *Printer) decode(e event, o outcome, before, after memory) {
	w := &p.w
	w.call, w.args, w.result, w.out, p.ends = p.callOf(e.id), e.args, o.result, w.out[:0], p.ends[:0]
	if w.answered = nil; o.returned && o.result > 0 {
		w.answered = after
	}
	for i, a := range w.arguments {
		start := len(w.out)
		w.index, w.written, w.memory = i, a.written, before
		if a.written {
			w.memory = after
		}
		// With WNOHANG, a wait that finds no child writes nothing.
		if a.written && (!o.returned || o.failed() || o.result == 0 && strings.HasPrefix(w.name, "wait") && w.name != "waitid") {
			w.pointer(e.args[i])
		} else {
			a.show(w, e.args[i])
		}
		if len(w.out) > start {
			p.ends = append(p.ends, len(w.out))
		}
	}
}

func (p *Printer) print(e event, o outcome, before, after memory) error {
	if p.OnlyFailed && !o.failed() || len(p.Calls) > 0 && !slices.Contains(p.Calls, p.callOf(e.id).name) {
		return nil
	}
	p.decode(e, o, before, after)
	line := p.begin(e)
	if p.JSON {
		line = p.appendJSON(line, o)
	} else {
		line = p.appendText(line, o)
	}
	return p.end(line)
}

func errorName(result int64) string {
	return cmp.Or(sysnames.Errno(int(-result)), strconv.FormatInt(-result, 10))
}

func (p *Printer) appendText(line []byte, o outcome) []byte {
	line = append(append(line, p.w.name...), '(')
	start := 0
	for i, end := range p.ends {
		if i > 0 {
			line = append(line, ", "...)
		}
		line, start = append(line, p.w.out[start:end]...), end
	}
	line = append(line, ") = "...)
	switch name := p.w.name; {
	case !o.returned:
		line = append(append(line, '?'), o.note...)
	case o.failed() && strings.HasPrefix(errorName(o.result), "ERESTART"):
		line = append(append(line, "? "...), errorName(o.result)...)
	case o.failed():
		line = append(append(line, "-1 "...), errorName(o.result)...)
	case name == "mmap" || name == "mmap2" || name == "mremap" || name == "brk" || name == "shmat":
		line = strconv.AppendUint(append(line, "0x"...), uint64(o.result), 16)
	case name == "umask":
		line = fmt.Appendf(line, "%#03o", o.result)
	default:
		line = strconv.AppendInt(line, o.result, 10)
	}
	if o.timed {
		micros := (o.took + 500) / 1000
		line = strconv.AppendUint(append(line, " <"...), micros/1e6, 10)
		line = append(appendMicros(line, micros%1e6), '>')
	}
	return line
}

func (p *Printer) appendJSON(line []byte, o outcome) []byte {
	line = append(append(append(line, `"call":"`...), p.w.name...), `","args":[`...)
	start := 0
	for i, end := range p.ends {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(line, '"')
		for _, b := range p.w.out[start:end] { // which are all printable
			if b == '"' || b == '\\' {
				line = append(line, '\\')
			}
			line = append(line, b)
		}
		line, start = append(line, '"'), end
	}
	orNull := func(label string, known bool, n int64) {
		if line = append(line, label...); known {
			line = strconv.AppendInt(line, n, 10)
		} else {
			line = append(line, "null"...)
		}
	}
	orNull(`],"ret":`, o.returned, o.result)
	orNull(`,"ns":`, o.timed, int64(o.took))
	if o.failed() {
		return append(append(append(line, `,"error":"`...), errorName(o.result)...), `"}`...)
	}
	return append(line, `,"error":null}`...)
}

// notice writes a line about something other than a call.
func (p *Printer) notice(e event, key, fence string, describe func(*writer, int64)) error {
	p.w.out = p.w.out[:0]
	describe(&p.w, e.result)
	if p.JSON {
		return p.end(fmt.Appendf(p.begin(e), `"%s":"%s"}`, key, p.w.out))
	}
	return p.end(fmt.Appendf(p.begin(e), "%s %s %[1]s", fence, p.w.out))
}

func appendMicros(line []byte, micros uint64) []byte {
	line = strconv.AppendUint(line, 1e6+micros, 10)
	line[len(line)-7] = '.'
	return line
}

func (p *Printer) begin(e event) []byte {
	line, when := p.line[:0], p.Boot.Add(time.Duration(e.time))
	if when.Unix() != p.second {
		layout := time.TimeOnly
		if p.JSON {
			layout = `{"time":"2006-01-02T15:04:05`
		}
		p.second, p.clock, p.zone = when.Unix(), when.AppendFormat(p.clock[:0], layout), when.Format("Z07:00")
	}
	line = appendMicros(append(line, p.clock...), uint64(when.Nanosecond()/1000))
	if p.JSON {
		line = strconv.AppendUint(append(append(line, p.zone...), `","pid":`...), e.pid, 10)
		return append(strconv.AppendUint(append(line, `,"tid":`...), e.tid, 10), ',')
	}
	tid := strconv.AppendUint(make([]byte, 0, 20), e.tid, 10)
	return append(append(append(line, "        "[min(len(tid), 7):]...), tid...), ' ')
}

func (p *Printer) end(line []byte) error {
	p.line = append(line, '\n')
	_, err := p.to.Write(p.line)
	return err
}
