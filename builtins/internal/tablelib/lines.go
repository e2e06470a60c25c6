package tablelib

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

const linesExample = `events, line = maps.stream(), line_printer({"time": -12, "pid": 7, "comm": 0})
print(line.heading)
events.on(line)
program(lambda: events.emit(time = nsecs(), pid = current.pid, comm = current.comm), "rawtracepoint").run()`

var linesClass = api.NewClass[*linePrinter](api.Doc{
	Signature: "line_printer",
	Text:      "A function that prints a record or a dict as one line of columns.",
	Example:   linesExample,
})

func declareLines(globals *api.Module) {
	globals.AddClasses(linesClass.Kind)
	globals.Func(api.Doc{
		Signature: "line_printer(columns, describe=None)",
		Text: "Makes a function that prints a record or a dict as one line, and is several times faster as a stream's callback than one that calls `printf`. " +
			"`columns` has each one's width, which is negative to align left. `describe(record)` gives a dict of the columns that are not just its members. " +
			"None and an empty string print as `-`, and a list as its words. An int in the column `time` is taken for `nsecs()`, and prints as the time of day.",
		Example: linesExample,
	}, newLinePrinter)
	linesClass.Attr(api.Doc{Signature: "heading", Text: "The columns' names, in capitals and in their places."}, func(p *linePrinter) (starlark.Value, error) {
		var line []byte
		for _, c := range p.columns {
			line = c.finish(append(line, strings.ToUpper(string(c.name))...), len(line))
		}
		return starlark.String(line[:len(line)-1]), nil
	})
}

type linePrinter struct {
	api.Object
	state    *script.State
	columns  []column
	describe starlark.Callable
	line     []byte
	clock    clock
	// spellers has one for each column of a type of record, or is nil if some column needs a value made.
	spellers []codec.Speller
	spelled  *codec.Codec
}

type column struct {
	name  starlark.String
	width int
}

const mostWidth = 10000

func newLinePrinter(call *api.Call) (starlark.Value, error) {
	var widths *starlark.Dict
	p := &linePrinter{state: call.State}
	if err := call.Unpack(&widths, &p.describe); err != nil {
		return nil, err
	} else if widths.Len() == 0 {
		return nil, fmt.Errorf("there are no columns")
	}
	for key, value := range widths.Entries() {
		name, isName := key.(starlark.String)
		width, err := starlark.AsInt32(value)
		if !isName || err != nil || width < -mostWidth || width > mostWidth {
			return nil, fmt.Errorf("columns: got %s: %s, want a name and a width of at most %d", render.Brief(key), render.Brief(value), mostWidth)
		}
		p.columns = append(p.columns, column{name, width})
	}
	p.Object = linesClass.Of(p)
	return p, nil
}

func (p *linePrinter) Name() string { return "line_printer" }

func (p *linePrinter) CallInternal(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var row starlark.Mapping
	if err := starlark.UnpackPositionalArgs(p.Name(), args, kwargs, 1, &row); err != nil {
		return nil, err
	}
	described := new(starlark.Dict)
	if p.describe != nil {
		result, err := starlark.Call(thread, p.describe, args, nil)
		if err != nil {
			return nil, err
		} else if described, _ = result.(*starlark.Dict); described == nil {
			return nil, fmt.Errorf("describe returned %s, want a dict", result.Type())
		}
	}
	line := p.line[:0]
	for _, c := range p.columns {
		value, found, err := described.Get(c.name)
		if !found {
			value, found, err = row.Get(c.name)
		}
		if err == nil && !found {
			err = fmt.Errorf("the row has no column %s", c.name)
		}
		if err == nil {
			err = render.CheckPrintable(value)
		}
		if err != nil {
			return nil, err
		}
		line = c.finish(p.appendValue(line, c, value), len(line))
	}
	return starlark.None, p.write(line)
}

func (p *linePrinter) appendValue(line []byte, c column, value starlark.Value) []byte {
	switch value := value.(type) {
	case starlark.NoneType:
		return line
	case starlark.Int:
		if n, ok := value.Int64(); ok && c.name == "time" {
			return p.clock.append(line, n)
		} else if ok {
			return strconv.AppendInt(line, n, 10)
		}
	case *starlark.List:
		var words []string
		for item := range value.Elements() {
			word := render.Text(item)
			if word == "" || strings.ContainsAny(word, ` "`) {
				word = item.String()
			}
			words = append(words, word)
		}
		return append(line, strings.Join(words, " ")...)
	}
	return append(line, render.Text(value)...)
}

// PrintRecord is a call that makes no values. It reports false for a type of record that it cannot print so.
func (p *linePrinter) PrintRecord(record *codec.Codec, data []byte) (bool, error) {
	if p.spelled != record {
		p.spelled, p.spellers = record, p.spellersFor(record)
	}
	if p.spellers == nil {
		return false, nil
	}
	line := p.line[:0]
	for i, c := range p.columns {
		line = c.finish(p.spellers[i](line, data), len(line))
	}
	return true, p.write(line)
}

func (p *linePrinter) spellersFor(record *codec.Codec) (spellers []codec.Speller) {
	for _, c := range p.columns {
		var appendInt func([]byte, int64) []byte
		if c.name == "time" {
			appendInt = p.clock.append
		}
		speller := record.Speller(string(c.name), appendInt)
		if speller == nil || p.describe != nil {
			return nil
		}
		spellers = append(spellers, speller)
	}
	return spellers
}

func (p *linePrinter) write(line []byte) error {
	line[len(line)-1], p.line = '\n', line
	_, err := p.state.Stdout.Write(line)
	return err
}

// finish escapes and pads the cell that starts at an offset and ends the line, and adds a space.
func (c column) finish(line []byte, start int) []byte {
	if len(line) == start {
		line = append(line, '-') // so that columns can be counted
	}
	width := len(line) - start
	for _, char := range line[start:] {
		if char < ' ' || char > '~' {
			text := render.Escape(string(line[start:]))
			line, width = append(line[:start], text...), render.Width(text)
			break
		}
	}
	end := len(line)
	for range max(c.width, -c.width) - width {
		line = append(line, ' ')
	}
	if padding := len(line) - end; c.width > 0 && padding > 0 {
		copy(line[start+padding:], line[start:end])
		for i := range padding {
			line[start+i] = ' '
		}
	}
	return append(line, ' ')
}

// A clock spells times of day, and remembers the millisecond that it spelled last.
type clock struct {
	from, to int64
	text     []byte
}

func (c *clock) append(line []byte, nsecs int64) []byte {
	if nsecs < c.from || nsecs >= c.to {
		when := images.Time(nsecs).Wall()
		c.from = nsecs - int64(when.Nanosecond())%int64(time.Millisecond)
		c.to, c.text = c.from+int64(time.Millisecond), when.AppendFormat(c.text[:0], "15:04:05.000")
	}
	return append(line, c.text...)
}
