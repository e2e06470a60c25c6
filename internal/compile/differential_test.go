package compile_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/testenv"
	"github.com/bpfsh/bpfsh/runtime"
)

var (
	programCount = flag.Uint64("programs", 400, "how many generated functions to compare")
	firstSeed    = flag.Uint64("seed", 0, "the seed of the first generated function")
)

func TestKernelAgreesWithInterpreter(t *testing.T) {
	count := *programCount
	if testing.Short() {
		count /= 10
	}
	compareGenerated(t, count)
}

// Older verifiers track values and callbacks differently.
func TestGuestKernelAgreesWithInterpreter(t *testing.T) {
	testenv.RequireGuest(t)
	compareGenerated(t, *programCount/10)
}

func compareGenerated(t *testing.T, count uint64) {
	const perSession = 200
	newLoadingSession(t, nil)
	driver, err := os.ReadFile("testdata/differential.star")
	if err != nil {
		t.Fatal(err)
	}
	outcomes := map[string]uint64{}
	for first, end := *firstSeed, *firstSeed+count; first < end && !t.Failed(); first += perSession {
		session := newLoadingSession(t, nil)
		if err := session.ExecFile(t.Context(), "differential.star", driver); err != nil {
			t.Fatal(err)
		}
		for seed := first; seed < min(first+perSession, end); seed++ {
			compareOne(t, session, seed, outcomes)
		}
		if err := session.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%d functions; runs by outcome: %v", count, outcomes)
	if outcomes["agreed"] < 3*count || outcomes["agreed past 64 bits"] == 0 || outcomes["overflow counted"] == 0 {
		t.Errorf("too few runs were compared: %v", outcomes)
	}
}

func compareOne(t *testing.T, session *runtime.Session, seed uint64, outcomes map[string]uint64) {
	text := generate(seed)
	probe := strings.NewReplacer(opOpen, "(", maskOpen, "(", opClose, ")").Replace(text)
	checked := strings.NewReplacer(opOpen, "result_of(", maskOpen, "masked(", opClose, ")").Replace(text)
	code := fmt.Sprintf("def plain():\n%s\ndef checked():\n%s\ncompare(plain(), checked(), %s)", nest(probe), nest(checked), inputs(seed))
	result, err := session.ExecCell(t.Context(), runtime.Cell{Name: fmt.Sprintf("seed%d", seed), Code: code})
	if err != nil {
		t.Errorf("seed %d: %v\n%s", seed, err, probe)
		return
	}
	for outcome := range result.(*starlark.List).Elements() {
		outcomes[string(outcome.(starlark.String))]++
	}
}

func nest(functions string) string {
	return "    " + strings.ReplaceAll(functions, "\n", "\n    ") + "return f"
}

func inputs(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 1))
	signed := func() int64 {
		if edges := []int64{math.MinInt64, math.MaxInt64, math.MinInt32, math.MaxUint32, 0, -1}; random.IntN(12) == 0 {
			return edges[random.IntN(len(edges))]
		}
		return int64(random.Uint64()) >> (64 - []int{3, 5, 12, 33, 50}[random.IntN(5)])
	}
	var rows []string
	for range 8 {
		huge := random.Uint64() >> []int{0, 0, 1, 60}[random.IntN(4)]
		rows = append(rows, fmt.Sprintf("(%d, %d, %d, %d, %d)", huge, signed(), signed(), int32(signed()), uint32(signed())))
	}
	return "[" + strings.Join(rows, ", ") + "]"
}
