package render

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"go.starlark.net/starlark"
	"pgregory.net/rapid"
)

func TestEscape(t *testing.T) {
	const hostile = "a\x1b[2J\r\n\t\x7f\xff\u009b\u202e\u2028é日\ufffd"
	if got, want := Escape(hostile), `a\x1b[2J\r\n\t\x7f\xff\u009b\u202e\u2028é日`+"\ufffd"; got != want {
		t.Errorf("Escape gave %q, want %q", got, want)
	}
	if got, want := EscapeLines("a\n\t\r"), "a\n\t\\r"; got != want {
		t.Errorf("EscapeLines gave %q, want %q", got, want)
	}
}

func inert(text string) bool { return utf8.ValidString(text) && !strings.ContainsFunc(text, isActive) }

func TestAnyKeysStayDistinctAndInertInJSON(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"1", " (2)", "\xff", `\xff`, "31", `"`, "\x1b", "\u202e", "[1]"})
	rapid.Check(t, func(t *rapid.T) {
		dict := starlark.NewDict(0)
		for _, parts := range rapid.SliceOf(rapid.SliceOfN(pieces, 0, 2)).Draw(t, "keys") {
			text, n := strings.Join(parts, ""), starlark.MakeInt(len(parts))
			for _, key := range []starlark.Value{starlark.String(text), starlark.Bytes(text), n, starlark.Tuple{n}} {
				_ = dict.SetKey(key, key)
			}
		}
		text, err := JSON(dict)
		var decoded map[string]any
		if err != nil || json.Unmarshal(text, &decoded) != nil || len(decoded) != dict.Len() || !inert(string(text)) {
			t.Fatalf("%s gave %s, %v", dict, text, err)
		}
	})
}

func TestJSONKeepsOrderAndHasNoNaN(t *testing.T) {
	dict := starlark.NewDict(2)
	_ = dict.SetKey(starlark.String("b"), starlark.Float(math.NaN()))
	_ = dict.SetKey(starlark.String("a"), starlark.MakeUint64(math.MaxUint64))
	if got, err := JSON(dict); err != nil || string(got) != `{"b":null,"a":18446744073709551615}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTableHTML(t *testing.T) {
	got := NewTable([]string{"<i>", "n"}, [][]starlark.Value{{starlark.String("<script>\x1b"), starlark.MakeInt(1)}}).HTML()
	want := `<table>
<tr><th style="text-align:left">&lt;i&gt;</th><th style="text-align:right">n</th></tr>
<tr><td style="text-align:left">&lt;script&gt;\x1b</td><td style="text-align:right">1</td></tr>
</table>`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzFormat(f *testing.F) {
	for _, format := range []string{"%-8s %5llu %%", "%*.*f", "%'#010x %c", "%", "%\xff"} {
		f.Add(format, "\x1b[2J", int64(-5))
	}
	f.Fuzz(func(t *testing.T, text, word string, n int64) {
		format, err := ParseFormat(text)
		if err != nil {
			return
		}
		var args []starlark.Value
		for _, d := range format.directives {
			for _, size := range []int{d.width, d.precision} {
				if size == fromArgument {
					args = append(args, starlark.MakeInt64(n))
				}
			}
			if d.letter == 's' || d.letter == 'r' {
				args = append(args, starlark.String(word))
			} else {
				args = append(args, starlark.MakeInt64(n))
			}
		}
		if got, _ := format.Apply(args, Escape); inert(text) && !inert(got) {
			t.Errorf("%q gave %q", text, got)
		}
	})
}
