package compile_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/testenv"
	"github.com/bpfsh/bpfsh/runtime"
)

func TestKernelAgreesOnStrings(t *testing.T) {
	count := *programCount / 4
	if testing.Short() {
		count /= 5
	}
	compareStrings(t, count)
}

func TestGuestKernelAgreesOnStrings(t *testing.T) {
	testenv.RequireGuest(t)
	compareStrings(t, *programCount/40)
}

func compareStrings(t *testing.T, count uint64) {
	session := newLoadingSession(t, nil)
	driver, err := os.ReadFile("testdata/differential_strings.star")
	if err == nil {
		err = session.ExecFile(t.Context(), "differential_strings.star", driver)
	}
	if err != nil {
		t.Fatal(err)
	}
	outcomes := map[string]uint64{}
	for seed := *firstSeed; seed < *firstSeed+count && !t.Failed(); seed++ {
		g := stringGenerator{&generator{Rand: rand.New(rand.NewPCG(seed, 2))}}
		function := g.function()
		code := fmt.Sprintf("def made():\n%s\ncompare(made(), %s)", nest(function), g.inputs())
		result, err := session.ExecCell(t.Context(), runtime.Cell{Name: fmt.Sprintf("seed%d", seed), Code: code})
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, function)
		}
		for outcome := range result.(*starlark.List).Elements() {
			outcomes[string(outcome.(starlark.String))]++
		}
	}
	t.Logf("%d functions; runs by outcome: %v", count, outcomes)
	if outcomes["agreed"] < 8*count {
		t.Errorf("too few runs were compared: %v", outcomes)
	}
}

// stringGenerator writes a random function f(s, t, u, a, b) of three strings and two ints.
// With so few letters, searches often succeed.
type stringGenerator struct{ *generator }

func (g stringGenerator) function() string {
	g.line(0, "def f(s, t, u, a, b):")
	switch g.IntN(4) {
	case 0:
		g.line(1, "if %s:", g.test(1))
		g.line(2, "t = %s", g.str(1))
	case 1:
		g.line(1, "for i in range(a %% 4):")
		g.line(2, "t = (%s + t)[:%d]", g.str(1), pick(g.generator, 5, 64, 300))
		g.line(2, "b += %s", g.position(1))
	}
	g.line(1, "return (%s, %s, %s, %s)", g.str(2), g.str(1), g.search(1), g.test(1))
	return g.text.String()
}

func (g stringGenerator) word(lengths ...int) string {
	var word strings.Builder
	letters := pick(g.generator, "a", "ab", "aab/")
	for range pick(g.generator, lengths...) {
		word.WriteByte(letters[g.IntN(len(letters))])
	}
	return strconv.Quote(word.String())
}

func (g stringGenerator) str(depth int) string {
	if depth == 0 {
		return pick(g.generator, "s", "s", "t", "u", g.word(0, 1, 1, 2, 3, 8, 9))
	}
	x := g.str(depth - 1)
	bound := func() string { return pick(g.generator, "", g.position(depth-1), g.position(depth)) }
	switch g.IntN(12) {
	case 0, 1, 2:
		return fmt.Sprintf("(%s + %s)", x, g.str(depth-1))
	case 3, 4:
		return fmt.Sprintf("%s[%s:%s:%d]", x, bound(), bound(), pick(g.generator, -1, -1, -3, 2, 7))
	case 5:
		return fmt.Sprintf("%s[%s]", x, pick(g.generator, "a", "b"))
	}
	return fmt.Sprintf("%s[%s:%s]", x, bound(), bound())
}

func (g stringGenerator) position(depth int) string {
	if depth > 0 && g.IntN(2) == 0 {
		return pick(g.generator, g.search(0), g.search(0)+" + 1", "len("+g.str(0)+") - 2")
	}
	return pick(g.generator, "a", "b", strconv.Itoa(g.IntN(20)-10), pick(g.generator, "0", "-1", "255", "256", "-256", "1000"))
}

func (g stringGenerator) within() string {
	return pick(g.generator, "", "", ", "+g.position(0), ", "+g.position(0)+", "+g.position(0), ", None, "+g.position(0))
}

func (g stringGenerator) search(depth int) string {
	return fmt.Sprintf("%s.%s(%s%s)", g.str(g.IntN(depth+1)), pick(g.generator, "find", "rfind"), g.str(g.IntN(depth+1)), g.within())
}

func (g stringGenerator) test(depth int) string {
	x, y := g.str(g.IntN(depth+1)), g.str(g.IntN(depth+1))
	if g.IntN(2) == 0 {
		return fmt.Sprintf("%s %s %s", x, pick(g.generator, "in", "not in", "=="), y)
	}
	return fmt.Sprintf("%s.%s(%s%s)", x, pick(g.generator, "startswith", "endswith", "endswith"), pick(g.generator, y, "("+y+", u)"), g.within())
}

func (g stringGenerator) inputs() string {
	number := func() int { return pick(g.generator, g.IntN(7)-3, g.IntN(40)-20, g.IntN(600)-300) }
	var rows []string
	for range 16 {
		rows = append(rows, fmt.Sprintf("(%s, %s, %s, %d, %d)",
			g.word(0, 3, 7, 8, 9, 16, 40, 255, 256), g.word(0, 1, 2, 3, 8, 9, 255, 256), g.word(0, 1, 2, 7, 8), number(), number()))
	}
	return "[" + strings.Join(rows, ", ") + "]"
}
