package flat

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// generate returns a random cyclic graph that the kernel accepts. It draws on
// few names and sizes, so that many types look alike and differ only far away.
func generate(r *rand.Rand, n int, declarations bool) []btf.Type {
	pick := func(names ...string) string { return names[r.IntN(len(names))] }
	tags := func() []string {
		if r.IntN(12) > 0 {
			return nil
		}
		return []string{pick("hot", "cold")}
	}
	index := &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
	sized := []btf.Type{index, &btf.Float{Name: "double", Size: 8}}
	all := slices.Clone(sized)
	var pointers []*btf.Pointer
	var composites []btf.Type
	anySized := func() btf.Type { return sized[len(sized)-1-r.IntN(min(len(sized), 6))] }
	members := func(union bool) (members []btf.Member, size uint32) {
		for i := range 1 + r.IntN(2) {
			m := btf.Member{Name: fmt.Sprint("m", i), Type: anySized(), Tags: tags()}
			if r.IntN(6) == 0 {
				m.Type, m.BitfieldSize = index, btf.Bits(1+r.IntN(2))
			}
			if !union {
				m.Offset = btf.Bits(8 * size)
			}
			bytes, _ := btf.Sizeof(m.Type)
			members, size = append(members, m), max(size, m.Offset.Bytes()+uint32(bytes+7)&^7)
		}
		return members, size
	}
	for len(all) < n {
		var t btf.Type
		isSized := true
		switch r.IntN(20) {
		case 0:
			t = &btf.Typedef{Name: pick("a_t", "b_t"), Type: anySized(), Tags: tags()}
		case 1:
			t = []btf.Type{&btf.Const{Type: anySized()}, &btf.Volatile{Type: anySized()}, &btf.Restrict{Type: anySized()}}[r.IntN(3)]
		case 2:
			t = &btf.Array{Type: anySized(), Index: index, Nelems: uint32(1 + r.IntN(2))}
		case 3:
			t = &btf.Enum{Name: pick("", "e"), Size: 4 << r.IntN(2), Signed: r.IntN(2) == 0, Values: []btf.EnumValue{{Name: "V", Value: r.Uint64N(2)}}}
		case 4:
			proto := &btf.FuncProto{Return: anySized(), Params: []btf.FuncParam{{Name: "x", Type: anySized()}}}
			t, isSized = &btf.Func{Name: pick("f", "g"), Type: proto, Tags: tags(), ParamTags: [][]string{tags()}}, false
		case 5:
			v := &btf.Var{Name: pick("v", "w"), Type: anySized(), Linkage: btf.GlobalVar, Tags: tags()}
			size, _ := btf.Sizeof(v.Type)
			t, isSized = &btf.Datasec{Name: ".data", Size: uint32(size), Vars: []btf.VarSecinfo{{Type: v, Size: uint32(size)}}}, false
		case 6:
			u := &btf.Union{Name: pick("", "u"), Tags: tags()}
			u.Members, u.Size = members(true)
			t, composites = u, append(composites, u)
		case 7, 8, 9, 10, 11, 12:
			s := &btf.Struct{Name: pick("", "a", "b", "c", fmt.Sprint("s", r.IntN(n))), Tags: tags()}
			s.Members, s.Size = members(false)
			t, composites = s, append(composites, s)
		default:
			p := &btf.Pointer{Target: &btf.Void{}}
			t, pointers = p, append(pointers, p)
		}
		if all = append(all, t); isSized {
			if size, err := btf.Sizeof(t); err == nil && size < 256 {
				sized = append(sized, t)
			}
		}
	}
	for _, p := range pointers {
		if len(composites) == 0 {
			break
		}
		p.Target = composites[r.IntN(len(composites))]
		if s, ok := p.Target.(*btf.Struct); ok && s.Name != "" && declarations && r.IntN(3) == 0 {
			p.Target = &btf.Fwd{Name: s.Name}
		} else if r.IntN(15) == 0 {
			p.Target = &btf.TypeTag{Value: "user", Type: p.Target}
		}
	}
	return all
}

// eachGraph runs check on many graphs, half of them with every hash equal.
func eachGraph(t *testing.T, check func(t *testing.T, r *rand.Rand)) {
	defer func(mask uint32) { hashMask = mask }(hashMask)
	for seed := range uint64(300) {
		hashMask = -uint32(seed % 2)
		if check(t, rand.New(rand.NewPCG(seed, 0))); t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func mustTable(t testing.TB) func(*Table, error) *Table {
	return func(table *Table, err error) *Table {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return table
	}
}

// ownText is a type without its references.
func ownText(t *Table, id uint32) (text string, refs []uint32) {
	rec := slices.Clone(t.Record(id))
	var names []string
	rec.Rename(func(offset uint32) uint32 {
		names = append(names, string(t.stringAt(offset)))
		return 1
	})
	for at, to, step := rec.Refs(); at < to; at += step {
		refs, rec[at] = append(refs, rec[at]), 0
	}
	return fmt.Sprint(rec, strings.Join(names, ",")), refs
}

// classes is the oracle: the textbook way to find the equal types of several
// tables. For each table it returns the class of each ID, its base's included.
func classes(tables ...*Table) [][]int {
	type node struct {
		text string
		refs []uint32
	}
	nodes, class := make([][]node, len(tables)), make([][]int, len(tables))
	for i, t := range tables {
		for id := range t.firstID() + uint32(t.Len()) {
			text, refs := ownText(t, id)
			nodes[i], class[i] = append(nodes[i], node{text, refs}), append(class[i], 0)
		}
	}
	for count := 0; ; {
		numbers, next := map[string]int{}, make([][]int, len(tables))
		for i := range nodes {
			for _, n := range nodes[i] {
				key := []byte(n.text)
				for _, ref := range n.refs {
					key = append(key, 0, byte(class[i][ref]), byte(class[i][ref]>>8))
				}
				if numbers[string(key)] == 0 {
					numbers[string(key)] = len(numbers) + 1
				}
				next[i] = append(next[i], numbers[string(key)])
			}
		}
		if class = next; len(numbers) == count {
			return class
		}
		count = len(numbers)
	}
}

func sorted(list []int) []int { return slices.Sorted(slices.Values(list)) }

func distinct(list []int) []int { return slices.Compact(sorted(list)) }

// fits reports whether type y of b is type x of a, with some declarations defined.
func fits(a *Table, x uint32, b *Table, y uint32, assumed map[[2]uint32]bool) bool {
	if assumed[[2]uint32{x, y}] {
		return true
	}
	assumed[[2]uint32{x, y}] = true
	if mine, theirs := a.Record(x), b.Record(y); mine.Declaration() {
		return mine.Tag().Kind == theirs.Tag().Kind && string(a.stringAt(mine[0])) == string(b.stringAt(theirs[0]))
	}
	textA, refsA := ownText(a, x)
	textB, refsB := ownText(b, y)
	return textA == textB && slices.EqualFunc(refsA, refsB, func(x, y uint32) bool { return fits(a, x, b, y, assumed) })
}
