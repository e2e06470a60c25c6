package flat

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func merge(t *testing.T, tables ...*Table) *Table {
	t.Helper()
	return mustTable(t)(Merge(tables))
}

func split(table, base *Table) (*Table, error) {
	var d Draft
	d.Reset(base, 0)
	d.add(table, 0)
	d.Dedupe()
	return d.Finish(base.bigEndian)
}

func TestMergeKeepsExactlyTheDistinctTypes(t *testing.T) {
	eachGraph(t, func(t *testing.T, r *rand.Rand) {
		types := generate(r, 60, false)
		a, b := mustTable(t)(Encode(types)), mustTable(t)(Encode(generate(r, 60, false)))
		r.Shuffle(len(types), func(i, j int) { types[i], types[j] = types[j], types[i] })
		merged := merge(t, a, b, mustTable(t)(Encode(types)))
		class := classes(a, b, merged)
		if want := distinct(slices.Concat(class[0], class[1])); !slices.Equal(sorted(class[2]), want) {
			t.Errorf("got %d types, want %d", merged.Len(), len(want)-1)
		}
		if !bytes.Equal(merge(t, merged).Marshal(), merged.Marshal()) {
			t.Error("a second merge changed the table")
		}
	})
}

func TestMergeWithDeclarationsLosesNothing(t *testing.T) {
	testenv.Slow(t)
	eachGraph(t, func(t *testing.T, r *rand.Rand) {
		types := generate(r, 40, true)
		a := mustTable(t)(Encode(types))
		for _, typ := range types { // another unit declares other structs
			if p, ok := typ.(*btf.Pointer); ok && r.IntN(3) == 0 {
				if s, ok := p.Target.(*btf.Struct); ok && s.Name != "" {
					p.Target = &btf.Fwd{Name: s.Name}
				}
			}
		}
		b := mustTable(t)(Encode(types))
		merged := merge(t, a, b)
		if class := classes(merged)[0]; len(distinct(class)) != len(class) {
			t.Error("equal types are left")
		}
		for _, table := range []*Table{a, b} {
		next:
			for id := uint32(1); int(id) <= table.Len(); id++ {
				for candidate := uint32(1); int(candidate) <= merged.Len(); candidate++ {
					if merged.Record(candidate)[1] == table.Record(id)[1] || table.Record(id).Declaration() {
						if fits(table, id, merged, candidate, map[[2]uint32]bool{}) {
							continue next
						}
					}
				}
				t.Errorf("%s is lost", table.describe(id))
			}
		}
	})
}

func sized(name string, size uint32) *btf.Struct { return &btf.Struct{Name: name, Size: size} }

func pointing(name string, target btf.Type) *btf.Struct {
	return &btf.Struct{Name: name, Size: 8, Members: []btf.Member{{Name: "p", Type: &btf.Pointer{Target: target}}}}
}

// chains describes each struct that has a pointer, as in "outer>inner>x/4".
func chains(t *Table) (list []string) {
	var chain func(id uint32) string
	chain = func(id uint32) string {
		switch rec := t.Record(id); {
		case rec.Declaration():
			return string(t.stringAt(rec[0])) + "?"
		case rec.Kind() == Struct && rec.Items() > 0:
			return string(t.stringAt(rec[0])) + ">" + chain(t.Record(rec[4])[2])
		default:
			return fmt.Sprintf("%s/%d", t.stringAt(rec[0]), rec[2])
		}
	}
	for id := t.firstID(); id < t.firstID()+uint32(t.Len()); id++ {
		if rec := t.Record(id); rec.Kind() == Struct && rec.Items() > 0 {
			list = append(list, chain(id))
		}
	}
	slices.Sort(list)
	return list
}

func TestDeclarations(t *testing.T) {
	x := func() btf.Type { return &btf.Fwd{Name: "x"} }
	enum := &btf.Enum{Name: "e", Size: 8, Values: []btf.EnumValue{{Name: "V"}}}
	for name, c := range map[string]struct {
		units []btf.Type
		want  []string
	}{
		"one definition":  {[]btf.Type{pointing("s", x()), sized("x", 4), sized("x", 4)}, []string{"s>x/4"}},
		"two definitions": {[]btf.Type{pointing("s", x()), sized("x", 4), sized("x", 8)}, []string{"s>x?"}},
		"another keyword": {[]btf.Type{pointing("s", x()), &btf.Union{Name: "x"}}, []string{"s>x?"}},
		"an enum":         {[]btf.Type{pointing("s", &btf.Enum{Name: "e", Size: 4}), enum}, []string{"s>e/8"}},
		"paired": {
			[]btf.Type{pointing("s", x()), sized("x", 4), pointing("s", sized("x", 8)), pointing("t", x())},
			[]string{"s>x/8", "t>x?"},
		},
		"paired with both": {
			[]btf.Type{pointing("s", x()), pointing("s", sized("x", 4)), pointing("s", sized("x", 8))},
			[]string{"s>x/4", "s>x/8", "s>x?"},
		},
		"definitions that differ far away": {
			[]btf.Type{pointing("s", x()), pointing("x", pointing("y", sized("z", 4))), pointing("x", pointing("y", sized("z", 8)))},
			[]string{"s>x?", "x>y>z/4", "x>y>z/8", "y>z/4", "y>z/8"},
		},
	} {
		var tables []*Table
		for _, typ := range c.units {
			tables = append(tables, mustTable(t)(Encode([]btf.Type{typ})))
		}
		for range 2 {
			if got := chains(merge(t, tables...)); !slices.Equal(got, c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
			slices.Reverse(tables)
		}
	}
}

func TestSplitHoldsWhatTheBaseLacks(t *testing.T) {
	eachGraph(t, func(t *testing.T, r *rand.Rand) {
		shared := generate(r, 40, false)
		base := merge(t, mustTable(t)(Encode(shared[:30])))
		before := base.Marshal()
		module := mustTable(t)(Encode(append(generate(r, 20, false), shared[10:]...)))
		own := mustTable(t)(Parse(mustTable(t)(split(module, base)).Marshal(), base))
		if !bytes.Equal(base.Marshal(), before) {
			t.Error("the base changed")
		}
		class := classes(module, own)
		for id := uint32(1); int(id) <= module.Len(); id++ {
			if rec := module.Record(id); rec[0] != 0 && rec.Kind() != TypeTag && !slices.Contains(class[1], class[0][id]) {
				t.Errorf("%s is lost", module.describe(id))
			}
		}
		for id := own.firstID(); int(id) < len(class[1]); id++ {
			if rec := own.Record(id); rec.Tag().Name != 0 && slices.Index(class[1], class[1][id]) != int(id) {
				t.Errorf("%s is a copy", own.describe(id))
			}
		}
	})
}

func TestSplitDeclarations(t *testing.T) {
	x := func() btf.Type { return &btf.Fwd{Name: "x"} }
	for name, c := range map[string]struct {
		base, module []btf.Type
		want         []string
	}{
		"defined in the base": {[]btf.Type{sized("x", 4)}, []btf.Type{pointing("m", x())}, []string{"m>x/4"}},
		"defined twice there": {[]btf.Type{sized("x", 4), sized("x", 8)}, []btf.Type{pointing("m", x())}, []string{"m>x?"}},
		"defined in both":     {[]btf.Type{sized("x", 4)}, []btf.Type{pointing("m", x()), sized("x", 8)}, []string{"m>x?"}},
		"declared in the base": {
			[]btf.Type{pointing("s", x())},
			[]btf.Type{pointing("s", sized("x", 4)), pointing("m", x())},
			[]string{"m>x/4"},
		},
		"different far away": {
			[]btf.Type{pointing("s", pointing("t", sized("x", 4)))},
			[]btf.Type{pointing("s", pointing("t", sized("x", 8)))},
			[]string{"s>t>x/8", "t>x/8"},
		},
	} {
		own := mustTable(t)(split(mustTable(t)(Encode(c.module)), mustTable(t)(Encode(c.base))))
		if got := chains(own); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestLongChainsNeedNoStack(t *testing.T) {
	var typ btf.Type = &btf.Void{}
	for range 200_000 {
		typ = &btf.Pointer{Target: typ}
	}
	table := mustTable(t)(Encode([]btf.Type{typ}))
	if got := merge(t, table, mustTable(t)(Parse(table.Marshal(), nil))).Len(); got != 200_000 {
		t.Errorf("got %d types", got)
	}
}
