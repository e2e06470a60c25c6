package timeline

import (
	"encoding/json"
	"testing"
)

func TestEncode(t *testing.T) {
	const boot = 1 << 60 // too large for a float to keep its nanoseconds
	text, err := Encode([]Event{
		{Name: "inner", Start: boot, End: boot + 1, IsSpan: true, PID: 1, TID: 2},
		{Name: "<outer>\x7f", Start: boot, End: boot + 2500, IsSpan: true, PID: 1, TID: 2, Thread: "worker"},
		{Name: "overlaps", Start: boot + 2000, End: boot + 3000, IsSpan: true, PID: 1, TID: 2},
		{Name: "moment", Start: boot + 4000, PID: 1, TID: 2, Args: map[string]json.RawMessage{"fd": []byte("3")}},
		{Name: "queue", Start: boot + 5000, Value: []byte("1.5"), PID: 1},
	})
	const want = `{"displayTimeUnit":"ns","otherData":{"start_ns":"1152921504606846976"},"traceEvents":[` +
		`{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"worker"}},` +
		`{"ph":"X","name":"\u003couter\u003e\u007f","ts":0.000,"dur":2.500,"pid":1,"tid":2},` +
		`{"ph":"X","name":"inner","ts":0.000,"dur":0.001,"pid":1,"tid":2},` +
		`{"ph":"b","name":"overlaps","ts":2.000,"pid":1,"tid":2,"cat":"overlapping","id":3},` +
		`{"ph":"e","name":"overlaps","ts":3.000,"pid":1,"tid":2,"cat":"overlapping","id":3},` +
		`{"ph":"i","name":"moment","ts":4.000,"pid":1,"tid":2,"s":"t","args":{"fd":3}},` +
		`{"ph":"C","name":"queue","ts":5.000,"pid":1,"tid":0,"args":{"value":1.5}}]}` + "\n"
	if err != nil || string(text) != want {
		t.Errorf("%v\n%s", err, text)
	}
}
