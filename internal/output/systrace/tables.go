// Package systrace writes system calls as text, in the notation that strace has made usual.
// It tells probes which memory each call needs, and is given what they copied.
package systrace

import (
	"slices"
	"strings"
	"sync"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

// Compat is added to the number of a 32-bit program's call, to make its id.
const Compat = 1 << 32

// A Shape is the way in which a probe follows a pointer.
type Shape int

// The shapes. A Block is plain bytes, Strings is an argv, a Vector is of iovecs, and a Message is a msghdr.
const (
	Block Shape = iota
	String
	Strings
	Vector
	Message
)

// Where a Copy finds its number of elements.
const (
	One = iota
	NextArgument
	BehindNextArgument
	Result
)

// A Copy is memory that a probe copies for one argument.
type Copy struct {
	Shape    Shape
	Argument int
	// Written says that it has its value only once the call has succeeded.
	Written bool
	// Count says how many elements of Size bytes there are. Most bounds their bytes in all.
	Count, Size, Most int
}

// A kind is a way to show an argument.
type kind struct {
	show func(w *writer, value uint64)
	// copy, for a pointer, gives what show will read. It may be nothing, as for a struct whose 32-bit layout is not known.
	copy func(c *call, limit int) Copy
}

type argument struct {
	kind
	written bool
}

// A call is what is known of one system call.
type call struct {
	name      string
	arguments []argument
	// word and timeWord are the bytes in a long, and in a member of a timespec.
	word, timeWord int
}

type tables struct {
	choices, flagSets map[string]constants
	calls             map[uint64]*call
	raw               []argument
}

var loadTables = sync.OnceValue(func() *tables {
	t := &tables{choices: map[string]constants{}, flagSets: map[string]constants{}, calls: map[uint64]*call{}}
	kinds := map[string]kind{}
	for name, text := range choices {
		t.choices[name] = parseConstants(text, 0, func(n uint64) uint64 { return n + 1 })
		kinds[name] = kind{show: func(w *writer, value uint64) { w.choice(name, value) }}
	}
	for name, text := range flagSets {
		t.flagSets[name] = parseConstants(text, 1, func(n uint64) uint64 { return n << 1 })
		kinds[name] = kind{show: func(w *writer, value uint64) { w.flags(name, uint64(uint32(value))) }}
	}
	for name, show := range numberKinds() {
		kinds[name] = kind{show: show}
	}
	for name, k := range pointerKinds() {
		kinds[name] = k
	}
	t.raw = slices.Repeat([]argument{{kind: kinds["hex"]}}, 6)
	arguments := func(words []string, known bool) (all []argument) {
		if !known {
			return t.raw
		}
		for _, word := range words {
			name, written := strings.CutSuffix(word, ">")
			all = append(all, argument{kinds[name], written})
		}
		return all
	}
	native, narrow := parseSignatures(signatures), parseSignatures(signatures32)
	for number := range sysnames.Limit {
		if name := sysnames.Syscall(number); name != "" {
			words, known := native[name]
			t.calls[uint64(number)] = &call{name, arguments(words, known), 8, 8}
		}
		if name := sysnames.Syscall32(number); name != "" {
			words, known := narrow[name]
			if !known {
				words, known = native[sysnames.NativeName(name)]
				known = known && !slices.Contains(words, "offset") && !slices.Contains(words, "wide_hex")
			}
			c := &call{name, arguments(words, known), 4, 4}
			if strings.HasSuffix(name, "time64") || name == "epoll_pwait2" || strings.HasPrefix(name, "futex_wait") {
				c.timeWord = 8
			}
			t.calls[uint64(number)|Compat] = c
		}
	}
	return t
})

func parseSignatures(text string) map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(text) {
		names, kinds, _ := strings.Cut(line, ":")
		for name := range strings.FieldsSeq(names) {
			all[name] = strings.Fields(kinds)
		}
	}
	return all
}

// Copies lists by id what each call needs copied, for buffers that are shown up to limit bytes.
func Copies(limit int) map[uint64][]Copy {
	all := map[uint64][]Copy{}
	for id, c := range loadTables().calls {
		for i, a := range c.arguments {
			if a.copy == nil {
				continue
			}
			wanted := a.copy(c, limit)
			if wanted.Argument, wanted.Written = i, a.written; a.written && wanted.Count == NextArgument && wanted.Shape == Block {
				wanted.Count = Result
			}
			if !a.written && wanted.Count == BehindNextArgument {
				wanted.Count = NextArgument
			}
			if wanted.Most > 0 {
				all[id] = append(all[id], wanted)
			}
		}
	}
	return all
}
