package hook

import (
	"strings"
	"testing"
	"time"
)

var spellings = map[string]string{
	"kprobe:vfs_read":                  "kprobe:vfs_read",
	"k:vfs_read+0x10":                  "kprobe:vfs_read+16",
	"kprobe/vfs_read+010":              "kprobe:vfs_read+10",
	"kprobe.multi/vfs_*":               "kprobe:vfs_*",
	"kretprobe:fuse:fuse_open":         "kretprobe:fuse:fuse_open",
	"ksyscall/write":                   "kprobe:" + Native().SyscallPrefix() + "write",
	"kfunc:vfs_read":                   "fentry:vfs_read",
	"tp/sched/sched_switch":            "tracepoint:sched:sched_switch",
	"raw_tp/sys_enter":                 "rawtracepoint:sys_enter",
	"tp_btf/sys_enter":                 "tp_btf:sys_enter",
	"uprobe//bin/sh:main+4":            "uprobe:/bin/sh:main+4",
	"uprobe:./a.out:vec::operator+":    "uprobe:./a.out:vec::operator+",
	"ur:libc:malloc":                   "uretprobe:libc:malloc",
	"usdt/libc:libc:setjmp":            "usdt:libc:libc:setjmp",
	"usdt:libc:setjmp":                 "usdt:libc:setjmp",
	"profile:hz:99":                    "profile:hz:99",
	"software:page-faults:1":           "software:page-faults:1",
	"hardware:cycles:u:1000":           "hardware:cycles:u:1000",
	"hardware:cycles":                  "hardware:cycles",
	"struct_ops:tcp_congestion_ops:op": "struct_ops:tcp_congestion_ops:op",
	"w:jiffies:8":                      "watchpoint:jiffies:8:w",
	"watchpoint:0x1000+0x10:4:wr":      "watchpoint:0x1000+16:4:rw",
	"watchpoint:./a:b:ns::x":           "watchpoint:./a:b:ns::x",
	"watchpoint:./shop:x:4:rw":         "watchpoint:./shop:x:4:rw",
	"iter/task_vma":                    "iter:task_vma",
	"iter:bpf_map_elem:7":              "iter:bpf_map_elem:7",
	"lsm.s/file_open":                  "lsm:file_open",
	"socket":                           "socket_filter",
	"raw_tp":                           "rawtracepoint",
	"perf_event":                       "profile",
}

func TestSpellings(t *testing.T) {
	for text, want := range spellings {
		if h, err := Parse(text); err != nil || h.String() != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, h, err, want)
		}
	}
}

func TestLines(t *testing.T) {
	for text, want := range map[string][3]string{
		"uprobe:./p@p.c:5":           {"./p", "p.c", "5"},
		"uprobe:/a@b/c:d@src/p.c:12": {"/a@b/c:d", "src/p.c", "12"},
		"uprobe:/a@b/c:memcpy@V2":    {"/a@b/c", "", "memcpy@V2"},
	} {
		if h, err := Parse(text); err != nil || [3]string{h.Scope, h.Source, h.Name} != want || h.String() != text {
			t.Errorf("Parse(%q) = %#v, %v; want %q", text, h, err, want)
		}
	}
	for _, text := range []string{"uretprobe:./p@p.c:5", "uprobe:./p@p.c:0", "uprobe:./p@:5", "uprobe:./p@*.c:5", "uprobe:./p@p.c:99999999999"} {
		if h, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %#v", text, h)
		}
	}
}

func TestColonsInPathsAndSymbols(t *testing.T) {
	for text, want := range map[string][3]string{
		"uprobe:/a:1/b:2:f":              {"/a:1/b:2", "", "f"},
		"uprobe:./a:b:ns::f(std::x)":     {"./a:b", "", "ns::f(std::x)"},
		"uprobe:./a:ns::f[abi:cxx11]()":  {"./a", "", "ns::f[abi:cxx11]()"},
		"uprobe:./a:m::f::{closure:0}":   {"./a", "", "m::f::{closure:0}"},
		"uprobe:./a:b:net/http.Get":      {"./a:b", "", "net/http.Get"},
		"uprobe:./a:type:.eq.net/url.ID": {"./a", "", "type:.eq.net/url.ID"},
		"usdt:/a:1/b:name":               {"/a:1/b", "", "name"},
		"usdt:/a:1/b:2:shop:sale":        {"/a:1/b:2", "shop", "sale"},
	} {
		if h, err := Parse(text); err != nil || [3]string{h.Scope, h.Provider, h.Name} != want {
			t.Errorf("Parse(%q) = %#v, %v; want %q", text, h, err, want)
		}
	}
}

func TestBadHooksSayWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "starts with one of kprobe",
		"kporbe:f":               "did you mean kprobe?",
		"kprobe:":                "kprobe:FUNC[+OFFSET]",
		"kprobe:f+x":             "not a number",
		"kretprobe:f+4":          "only a kprobe or a uprobe",
		"tracepoint:sched":       "tracepoint:CATEGORY:NAME",
		"uprobe:malloc":          "uprobe:BINARY:SYMBOL",
		"profile:99":             "profile:hz:N",
		"profile:hz:0":           "positive",
		"profile:s:99999999999":  "too long",
		"software:faults:-1":     "positive",
		"watchpoint:jiffies":     "LENGTH",
		"watchpoint:jiffies:w":   "LENGTH",
		"watchpoint:jiffies:3":   "1, 2, 4 or 8",
		"watchpoint:jiffies:8:q": "w, rw, r or x",
		"watchpoint:jif*:8":      "wildcard",
		"iter:bpf_map_elem:m":    "MAP_ID",
		"xdp:eth0":               "test-run",
		"kprobe:a\x00b":          "control character",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) gave %v, want %q", text, err, want)
		}
	}
}

func TestInterval(t *testing.T) {
	for text, want := range map[string]time.Duration{"profile:hz:100": 10 * time.Millisecond, "profile:us:7": 7 * time.Microsecond} {
		if h, _ := Parse(text); h.Interval() != want {
			t.Errorf("%s: got %v, want %v", text, h.Interval(), want)
		}
	}
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"*", "", true}, {"vfs_*", "vfs_read", true}, {"vfs_*", "xvfs_read", false}, {"*read", "vfs_readv", false},
		{"a*b*c", "abbbcbc", true}, {"a?c", "ac", false}, {"net/*.(*T).M[int]", "net/http.(*T).M[int]", true},
	} {
		if got := Match(c.pattern, c.name); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(h.String()); err != nil || again.String() != h.String() {
			t.Errorf("%q is spelled %q, which reads as %q, %v", text, h, again, err)
		}
	})
}
