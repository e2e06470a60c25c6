package perfevent

import (
	"fmt"
	"strings"
	"testing"
)

func TestSplitGroups(t *testing.T) {
	for list, want := range map[string]string{
		"cs, cs,cpu/event=1,umask=2/k":            "[[cs] [cpu/event=1,umask=2/k]]",
		"{cycles,instructions}:uD,cs":             "[[cycles:uD instructions:u] [cs]]",
		"{cycles:k,cpu/a=1,b/,cpu/c/u,sched:x}:u": "[[cycles:ku cpu/a=1,b/u cpu/c/u sched:x:u]]",
		"{a,b},{a,c}": "a is named twice",
		"{a,b":        "write a group as",
		"{}":          "write a group as",
		"{a,{b}}":     "write a group as",
		"{a}u":        "write a group as",
		"{a}:x":       "unknown modifier",
	} {
		if got := fmt.Sprint(SplitGroups(list)); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", list, got, want)
		}
	}
}

func TestDerive(t *testing.T) {
	got := fmt.Sprint(Derive([]Count{
		{"cycles", 100, true}, {"instructions", 250, true}, {"cpu-cycles:uD", 40, true}, {"instructions:u", 20, true},
		{"instructions:k", 1, true}, {"cpu_atom/cycles/", 4, true}, {"cpu_atom/instructions/", 1, true},
		{"branches", 0, true}, {"branch-misses", 0, true}, {"cache-references", 8, true}, {"cache-misses", 0, false},
		{"LLC-loads", 10, true}, {"LLC-load-misses", 1, true}, {"task-clock", 3e9, true},
	}, 2e9))
	const want = "[{cpus_used 1.5 true} {ipc 2.5 true} {ipc:u 0.5 true} {ipc:cpu_atom 0.25 true} " +
		"{branch_miss_ratio 0 false} {cache_miss_ratio 0 false} {llc_load_miss_ratio 0.1 true}]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
