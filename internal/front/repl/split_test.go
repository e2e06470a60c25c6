package repl

import (
	"slices"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/runtime"
)

// Each case gives the number of statements that each line, and then the end of
// the input, completes.
var splitCases = map[string][]int{
	"x = 1\ny = 2":                                  {1, 1, 0},
	"\n# note\nx":                                   {0, 0, 1, 0},
	"def f():\n  a\n\n  b\nf()":                     {0, 0, 0, 0, 2, 0},
	"def f():\n  a\n# note\n  b":                    {0, 0, 0, 0, 1},
	"def f():  # why\n\ta\n# %% next\nf()":          {0, 0, 1, 1, 0},
	"def f(): return 1\nfor x in y: f()":            {1, 1, 0},
	"if a: b\nelif c: d\nelse: e\nf":                {0, 0, 1, 1, 0},
	"if a:\n  b\nelse:\n  c\nelsewhere":             {0, 0, 0, 0, 2, 0},
	"iffy = 1":                                      {1, 0},
	"x = [\n1,\n\n]":                                {0, 0, 0, 1, 0},
	"x = {'a':\n1}":                                 {0, 1, 0},
	"x = 1 + \\\n2":                                 {0, 1, 0},
	"x = '''\n# %%\ndef (\n'''":                     {0, 0, 0, 1, 0},
	"x = '(#\\'' # (":                               {1, 0},
	"x = 'a:'":                                      {1, 0},
	"x = 'a\\\nb'":                                  {0, 1, 0},
	"x = ('open\ny":                                 {1, 1, 0},
	"x = (\n# %%\ny":                                {0, 1, 1, 0},
	"def f(\n):\n  '''\ndoc\n'''\n  pass\nwhile x:": {0, 0, 0, 0, 0, 0, 1, 1},
}

func TestSplitterGivesUpEachStatementAtOnce(t *testing.T) {
	for text, want := range splitCases {
		var s splitter
		var got []int
		for line := range strings.SplitSeq(text, "\n") {
			got = append(got, len(s.add(line)))
		}
		if got = append(got, len(s.flush())); !slices.Equal(got, want) {
			t.Errorf("%q gave %v, want %v", text, got, want)
		}
	}
}

// FuzzSplitter checks that no code is lost or moved, and that what parses whole
// parses in pieces, to as many statements.
func FuzzSplitter(f *testing.F) {
	for text := range splitCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, "\r\x00") {
			t.Skip("front ends never pass a CR, and a NUL is refused")
		}
		var s splitter
		var cells []runtime.Cell
		lines := strings.Split(text, "\n")
		for _, line := range lines {
			cells = append(cells, s.add(line)...)
		}
		cells = append(cells, s.flush()...)

		marked := slices.ContainsFunc(lines, isCellMarker)
		for _, cell := range cells {
			own := lines[cell.Line-1:][:strings.Count(cell.Code, "\n")]
			if cell.Code != strings.Join(own, "\n")+"\n" {
				t.Fatalf("%q is not at line %d", cell.Code, cell.Line)
			}
			clear(own)
		}
		for _, line := range lines {
			if rest := strings.TrimLeft(line, " \t"); rest != "" && rest[0] != '#' {
				t.Fatalf("%q was lost", line)
			}
		}
		whole, err := source.Dialect.Parse("whole", text+"\n", 0)
		if err != nil || marked {
			return
		}
		statements := 0
		for _, cell := range cells {
			piece, err := source.Dialect.Parse("piece", cell.Code, 0)
			if err != nil {
				t.Fatalf("%q does not parse: %v", cell.Code, err)
			}
			statements += len(piece.Stmts)
		}
		if statements != len(whole.Stmts) {
			t.Fatalf("got %d statements, want %d", statements, len(whole.Stmts))
		}
	})
}
