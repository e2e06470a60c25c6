package runtime

import (
	"context"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/memory"
)

func TestVastValuesAreErrors(t *testing.T) {
	memory.SetLimit(1 << 30)
	defer memory.SetLimit(0)
	const deep = "t = ()\nfor _ in range(20000): t = ([t], {1: 2})\n"
	for code, want := range map[string]string{
		deep + "str(t)":                       "too deep to print",
		deep + "repr({1: t})":                 "too deep to print",
		deep + "print(1, t)":                  "too deep to print",
		deep + "fail(t)":                      "too deep to print",
		deep + "t == (t[0], 1)":               "maximum recursion depth",
		"[0] * (1 << 29)":                     "limit of 1024 MiB",
		"def f(n): n * (1, 2)\nf(1 << 28)":    "limit of 1024 MiB",
		"'ab' * (1 << 40)":                    "limit of 1024 MiB",
		"list(range(1 << 40))":                "limit of 1024 MiB",
		"tuple(range(1 << 60)[::2])":          "limit of 1024 MiB",
		"sorted(range(1 << 40))":              "limit of 1024 MiB",
		"reversed(range(1 << 40))":            "limit of 1024 MiB",
		"enumerate(range(1 << 40))":           "limit of 1024 MiB",
		"bytes(range(1 << 40))":               "limit of 1024 MiB",
		"zip(range(1 << 40), range(1 << 50))": "limit of 1024 MiB",
		"range(-(1 << 62), 1 << 62)":          "2^63 elements",
	} {
		err := newFixture(t).ExecFile(t.Context(), "s.star", []byte(code))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %.300v, want %q", code, err, want)
		}
	}
}

func TestNoOneStepExhaustsTheMemoryOrTheStack(t *testing.T) {
	memory.SetLimit(64 << 20)
	defer memory.SetLimit(0)
	f := newFixture(t)
	f.cell(`
deep, wide, d, s, n, big = (), (), {}, set(), 1 << 28, "x" * (1 << 20)
for _ in range(20000): deep = (deep,)
for _ in range(100): wide = (wide, wide)
many, commas = [big] * 100, "," * (4 << 20)
half, slots = big * 33, [0] * (33 << 16)
def in_place(x, n): x *= n
def format_in_place(x, y): x %= y`)
	for want, steps := range map[string][]string{
		"limit of 64 MiB": {
			"many * n", "n * many", "big * n", "n * bytes(big)", "deep * n", "in_place(many, n)", "in_place(n, big)", "many *= n",
			"half + half", "half += half", "slots + slots", "slots += slots", "slots.extend(slots)",
			"''.join(many)", "big.join(['a'] * 100)", "big.replace('x', big)", "big.replace('', big, 100)", "commas.split(',')",
			"getattr('', 'join')(many)", "join = ''.join; join(many)", "list((commas * 2).elems())", "list(bytes(commas * 2).elems())", "zip(*[[0] * 10000] * 10000)",
			"str(many)", "print(*many)", "'%s' % many", "('%(a)s' * 100) % {'a': big}", "('{0}' * 100).format(big)",
		},
		"too deep to print": {"'%s' % (deep,)", "'%(a)r' % {'a': deep}", "format_in_place('%s', deep)", "'{}'.format(deep)", "'{a}'.format(a = deep)"},
		"too deep to be a key": {
			"d[deep]", "d[deep] = 1", "d[1, deep] += 1", "{deep: 1}", "{k: 1 for k in [deep]}", "deep in d", "deep not in s", "d.get(deep)",
			"d.get(*[deep])", "get = d.get; get(deep)", "d.setdefault(deep)", "d.pop(deep)", "d.update([[deep, 1]])", "dict([(deep, 1)])", "set([deep])", "s.add(deep)", "s.union([], [deep])",
		},
		"too deep to use":      {"d[[deep]]"},
		"too many to be a key": {"d[wide]"},
	} {
		for _, step := range steps {
			if _, err := f.ExecCell(t.Context(), Cell{Name: "c", Code: step}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %.300v, want %q", step, err, want)
			}
		}
	}
}

func TestGuardsChangeNoResult(t *testing.T) {
	f := newFixture(t)
	for code, want := range map[string]string{
		"[0] * 2, 2 * (1,), 'a' * -1, [[1] * 2] * 2":                                               `([0, 0], (1, 1), "", [[1, 1], [1, 1]])`,
		"l = [1]\nl.append({2: l})\nstr(l)":                                                        `"[1, {2: [...]}]"`,
		"l, n = [1], 2\nl *= n\nn *= 'a'\nn += '%d'\nn %= 7\nl, n, 7 % len(l), 1.5 * len(l)":       `([1, 1], "aa7", 1, 3.0)`,
		"d = {(1, 2): 3}\nd[1, 2] += 1\nd.get((1, 2)), str(d.get), (1, [2]) in d":                  `(4, "<built-in method get of dict value>", False)`,
		"l = [1]\nm = l\nl += l\nl.extend(l)\nl += range(1)\nm, l[0] + len(l), 'a' + str(1) + 'b'": `([1, 1, 1, 1, 0], 6, "a1b")`,
		"zip(range(1 << 60), [7])":                                                                 "[(0, 7)]",
		"range(9)[::2] == range(0, 9, 2), range(3)[-1], range(1)":                                  "(True, 2, range(1))",
		"[n in range(0, 1 << 41, 2) for n in (1 << 40, 3, -2, 1 << 41)]":                           "[True, False, False, False]",
		"[n in range(9, 0, -3) for n in (9, 3, 0, 12, 6.0, 6.5, 1 << 70)]":                         "[True, True, False, False, True, False, False]",
	} {
		if got := f.cell(code); got != want {
			t.Errorf("%q gave %s, want %s", code, got, want)
		}
	}
}

func TestBuiltinsOverAVastRangeAreCancelled(t *testing.T) {
	f := newFixture(t)
	for _, code := range []string{"x = max(range(1 << 60))", "x = min(range(1 << 60)[1:])", "x = all(range(1, 1 << 60))"} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := f.ExecCell(ctx, Cell{Name: "c", Code: code})
		cancel()
		if _, assigned := f.Globals()["x"]; assigned || ExitStatus(err) != fault.StatusTimeout {
			t.Errorf("%q gave %v, and assigned x: %t", code, err, assigned)
		}
	}
}

func TestAnOldFunctionKeepsItsText(t *testing.T) {
	f := newFixture(t)
	f.cell("def old(): return 1 // 0")
	for range 200 {
		f.cell("1")
	}
	goruntime.GC()
	goruntime.GC()
	if _, err := f.ExecCell(t.Context(), Cell{Name: "c", Code: "old()"}); err == nil || !strings.Contains(err.Error(), "return 1 // 0") {
		t.Errorf("got %v", err)
	}
}
