// Package timeline writes events in the JSON trace format of Chrome, which Perfetto opens.
package timeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// An Event is a span of time on a thread, a moment there, or a value of a process's counter. Times are in nanoseconds.
type Event struct {
	Name       string
	Start, End int64
	IsSpan     bool
	// Value is a JSON number, for a counter.
	Value    json.RawMessage
	PID, TID int64
	// Process and Thread, unless empty, name the event's own.
	Process, Thread string
	Args            map[string]json.RawMessage
}

type entry struct {
	Phase    string      `json:"ph"`
	Name     string      `json:"name"`
	Time     json.Number `json:"ts,omitempty"`
	Duration json.Number `json:"dur,omitempty"`
	PID      int64       `json:"pid"`
	TID      int64       `json:"tid"`
	Scope    string      `json:"s,omitempty"`
	Category string      `json:"cat,omitempty"`
	ID       int         `json:"id,omitempty"`
	Args     any         `json:"args,omitempty"`
}

func micros(ns int64) json.Number { return json.Number(fmt.Sprintf("%d.%03d", ns/1000, ns%1000)) }

type thread struct{ pid, tid int64 }

// Encode sorts the events, and returns the file. Its times count from the first event, as viewers read
// them as floats. A thread's row can only show spans that nest, so any other goes on a row of the process.
func Encode(events []Event) ([]byte, error) {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End)) })
	var entries []entry
	var origin int64
	if len(events) > 0 {
		origin = events[0].Start
	}
	names, open := map[entry]string{}, map[thread][]int64{}
	for i, e := range events {
		for kind, name := range map[entry]string{
			{Phase: "M", Name: "process_name", PID: e.PID}: e.Process, {Phase: "M", Name: "thread_name", PID: e.PID, TID: e.TID}: e.Thread,
		} {
			if name != "" {
				names[kind] = name
			}
		}
		one := entry{Phase: "i", Scope: "t", Name: e.Name, Time: micros(e.Start - origin), PID: e.PID, TID: e.TID}
		if len(e.Args) > 0 {
			one.Args = e.Args
		}
		ends := open[thread{e.PID, e.TID}]
		for len(ends) > 0 && ends[len(ends)-1] <= e.Start {
			ends = ends[:len(ends)-1]
		}
		switch {
		case e.Value != nil:
			one.Phase, one.Scope, one.Args = "C", "", map[string]json.RawMessage{"value": e.Value}
		case e.IsSpan && len(ends) > 0 && e.End > ends[len(ends)-1]:
			one.Phase, one.Scope, one.Category, one.ID = "b", "", "overlapping", i+1
			entries = append(entries, one)
			one.Phase, one.Time, one.Args = "e", micros(e.End-origin), nil
		case e.IsSpan:
			one.Phase, one.Scope, one.Duration = "X", "", micros(e.End-e.Start)
			ends = append(ends, e.End)
		}
		entries, open[thread{e.PID, e.TID}] = append(entries, one), ends
	}
	var labels []entry
	for kind, name := range names {
		kind.Args = map[string]string{"name": name}
		labels = append(labels, kind)
	}
	slices.SortFunc(labels, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.PID, b.PID), cmp.Compare(a.Name, b.Name), cmp.Compare(a.TID, b.TID))
	})
	text, err := json.Marshal(map[string]any{
		"displayTimeUnit": "ns",
		"otherData":       map[string]string{"start_ns": fmt.Sprint(origin)},
		"traceEvents":     append(append([]entry{}, labels...), entries...),
	})
	// JSON allows a bare DEL, but some versions of Perfetto refuse the whole file for one.
	return append(bytes.ReplaceAll(text, []byte{0x7f}, []byte(`\u007f`)), '\n'), err
}
