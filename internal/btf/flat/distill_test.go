package flat

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"
)

func TestDistilledBaseHoldsOnlyStubs(t *testing.T) {
	eachGraph(t, func(t *testing.T, r *rand.Rand) {
		shared := generate(r, 40, false)
		base := mustTable(t)(ParseBase(merge(t, mustTable(t)(Encode(shared[:30]))).Marshal()))
		own := mustTable(t)(split(mustTable(t)(Encode(shared[10:])), base))
		distilled := mustTable(t)(own.Distill())
		stubs := mustTable(t)(Parse(distilled.Base().Marshal(), nil))
		distilled = mustTable(t)(Parse(distilled.Marshal(), stubs))
		for id, rec := range stubs.All() {
			if rec[0] == 0 || rec.Items() != 0 || !slices.Contains([]Kind{Int, Float, Fwd, Struct, Union, Enum}, rec.Kind()) {
				t.Errorf("the base has %s", stubs.describe(id))
			}
		}
		// The types are the same, down to the stubs.
		seen := map[[2]uint32]bool{}
		var same func(x, y uint32) bool
		same = func(x, y uint32) bool {
			if seen[[2]uint32{x, y}] {
				return true
			}
			seen[[2]uint32{x, y}] = true
			if a, b := own.Record(x), distilled.Record(y); y < distilled.firstID() {
				return x < own.firstID() && own.Name(a[0]) == distilled.Name(b[0]) && a[2] == b[2]
			}
			textX, refsX := ownText(own, x)
			textY, refsY := ownText(distilled, y)
			return textX == textY && slices.EqualFunc(refsX, refsY, same)
		}
		for id := range own.All() {
			if !same(id, id-own.firstID()+distilled.firstID()) {
				t.Errorf("%s has changed", own.describe(id))
			}
		}
		back := mustTable(t)(distilled.Relocate(base))
		for id := range own.All() {
			_, before := ownText(own, id)
			_, after := ownText(back, id)
			if !slices.EqualFunc(before, after, func(x, y uint32) bool { return x == y || y > own.LastID() }) {
				t.Errorf("%s refers to %v once it is relocated, and not to %v", own.describe(id), after, before)
			}
		}
	})
}

func TestDistillCopiesWhatAKernelCannotFindByName(t *testing.T) {
	twin := &btf.Struct{Name: "x", Size: 4, Members: []btf.Member{{Name: "a", Type: &btf.Int{Name: "int", Size: 4}}}}
	base := mustTable(t)(Encode([]btf.Type{sized("x", 4), twin, sized("y", 4), sized("y", 8)}))
	own := mustTable(t)(split(mustTable(t)(Encode([]btf.Type{pointing("m", twin), pointing("n", sized("y", 8))})), base))
	var stubs []string
	distilled := mustTable(t)(own.Distill()).Base()
	for _, rec := range distilled.All() {
		stubs = append(stubs, distilled.Name(rec[0]))
	}
	if slices.Sort(stubs); !slices.Equal(stubs, []string{"int", "y"}) {
		t.Errorf("the stubs are %v", stubs)
	}
}

func TestLayoutDescribesEveryKind(t *testing.T) {
	table := mustTable(t)(Encode(generate(rand.New(rand.NewPCG(1, 1)), 60, true)))
	raw := table.MarshalWithLayout()
	const header = 32
	types, layout := raw[header:][:word(raw, 3)], raw[header+word(raw, 6):][:word(raw, 7)]
	count := 0
	for ; len(types) > 0; count++ {
		kind, items := kindAndItems(types)
		types = types[12+int(layout[4*kind])+items*int(layout[4*kind+1]):]
	}
	if count != table.Len() || len(layout) != 4*20 || !slices.Equal(mustTable(t)(Parse(raw, nil)).Marshal(), table.Marshal()) {
		t.Errorf("a layout of %d bytes leads through %d types of %d", len(layout), count, table.Len())
	}
}
