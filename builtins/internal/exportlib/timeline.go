package exportlib

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/oslib"
	"github.com/bpfsh/bpfsh/internal/output/timeline"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declareTimeline() {
	exportModule.Func(api.Doc{
		Signature: "timeline(events, path=None)",
		Text: "Writes events as a JSON trace, which Perfetto opens. Without a path it returns the text. " +
			"An event is a stream's record, a struct or a dict, with a `name` and a `start` in nanoseconds. " +
			"With `end` or `duration` it is a span, with `value` a point of a graph, and otherwise a moment. " +
			"`pid` and `tid` choose its row, which `comm` names. Its other fields show when it is selected.",
		Example: `export.timeline([{"name": "read", "start": 1000, "end": 4500, "pid": 7, "bytes": 512}], "trace.json")`,
	}, func(call *api.Call) (starlark.Value, error) {
		var given starlark.Iterable
		var path starlark.Value
		if err := call.Unpack(&given, &path); err != nil {
			return nil, err
		}
		var events []timeline.Event
		for value := range starlark.Elements(given) {
			event, err := eventOf(value)
			if err = errors.Join(err, call.Context().Err()); err != nil {
				return nil, fmt.Errorf("event %d: %w", len(events), err)
			}
			events = append(events, event)
		}
		text, err := timeline.Encode(events)
		if err != nil || path == nil {
			return starlark.String(text), err
		}
		name, ok := path.(starlark.String)
		if !ok {
			return nil, fmt.Errorf("for parameter path: got %s, want string", path.Type())
		}
		return nil, oslib.SaveFile(call, string(name), text)
	})
}

// fieldsOf leaves out the fields that are None.
func fieldsOf(value starlark.Value) (fields starlark.StringDict, err error) {
	fields = starlark.StringDict{}
	switch value := value.(type) {
	case starlark.String, starlark.Bytes, *starlark.List, starlark.Tuple:
		return nil, fmt.Errorf("got %s, want a record, a struct or a dict", value.Type())
	case *starlark.Dict:
		for key, field := range value.Entries() {
			fields[render.Text(key)] = field
		}
	case starlark.HasAttrs:
		for _, name := range value.AttrNames() {
			if fields[name], err = value.Attr(name); err != nil {
				return nil, err
			}
		}
	default:
		return nil, fmt.Errorf("got %s, want a record, a struct or a dict", value.Type())
	}
	for name, field := range fields {
		if field == starlark.None {
			delete(fields, name)
		}
	}
	return fields, nil
}

func eventOf(value starlark.Value) (e timeline.Event, err error) {
	fields, err := fieldsOf(value)
	if err != nil {
		return e, err
	}
	e.IsSpan = fields.Has("end") || fields.Has("duration")
	switch {
	case !fields.Has("name") || !fields.Has("start"):
		return e, fmt.Errorf("it needs a name and a start, and has %q", fields.Keys())
	case fields.Has("end") && fields.Has("duration"):
		return e, errors.New("it has both an end and a duration; give one")
	}
	number := func(name string, otherwise int64) (n int64) {
		field, given := fields[name]
		if delete(fields, name); !given {
			return otherwise
		}
		if starlark.AsInt(field, &n) != nil || n < 0 {
			err = fmt.Errorf("its %s is %s, and must be an int from 0 to 2^63-1", name, render.Brief(field))
		}
		return n
	}
	e.Start = number("start", 0)
	e.End = number("end", e.Start+number("duration", 0))
	e.PID = number("pid", -1)
	e.TID = number("tid", max(e.PID, 0))
	if e.PID < 0 {
		e.PID = e.TID
	}
	switch {
	case err != nil:
		return e, err
	case e.End < e.Start:
		return e, errors.New("it ends before it starts")
	case max(e.PID, e.TID) > math.MaxInt32:
		return e, errors.New("its pid and tid must be below 2^31")
	}
	e.Name = render.ValidUTF8(render.Text(fields["name"]))
	delete(fields, "name")
	if comm, given := fields["comm"]; given {
		if e.Thread = render.ValidUTF8(render.Text(comm)); e.PID == e.TID {
			e.Process = e.Thread
		}
		delete(fields, "comm")
	}
	e.Args = map[string]json.RawMessage{}
	for name, field := range fields {
		if e.Args[name], err = render.StrictJSON(field); err != nil {
			return e, fmt.Errorf("its %s: %w", name, err)
		}
	}
	if _, isNumber := starlark.AsFloat(fields["value"]); isNumber && !e.IsSpan {
		e.Value = e.Args["value"]
	}
	return e, nil
}
