package codec

import (
	"bytes"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
	"pgregory.net/rapid"

	"github.com/bpfsh/bpfsh/btfbuilder"
)

type member = btfbuilder.Field

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encoded(c *Codec, expression string) []byte {
	data := bytes.Repeat([]byte{0xff}, c.Size())
	if err := c.Encode(must(starlark.EvalOptions(&syntax.FileOptions{}, new(starlark.Thread), "", expression, nil)), data); err != nil {
		panic(err)
	}
	return data
}

func TestIntsOfAnyWidthAtAnyBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shift, width := rapid.UintRange(0, 15).Draw(t, "shift"), rapid.UintRange(1, 128).Draw(t, "width")
		typ := &btf.Int{Name: "wide", Size: 16}
		span, low := new(big.Int).Lsh(big.NewInt(1), width), new(big.Int)
		if rapid.Bool().Draw(t, "signed") {
			typ.Encoding = btf.Signed
			low.Neg(low.Rsh(span, 1))
		}
		c := must(For(&btf.Struct{Size: 18, Members: []btf.Member{{Name: "n", Type: typ, Offset: btf.Bits(shift), BitfieldSize: btf.Bits(width)}}}))
		random := new(big.Int).SetBytes(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "value"))
		for _, above := range []*big.Int{new(big.Int), random.Mod(random, span), new(big.Int).Sub(span, big.NewInt(1))} {
			n := new(big.Int).Add(low, above)
			data := encoded(c, fmt.Sprintf(`{"n": %v}`, n))
			for bit := range uint(8 * len(data)) {
				var want uint
				if bit >= shift && bit < shift+width {
					want = n.Bit(int(bit - shift))
				} else {
					data[bit/8] ^= 1 << (bit % 8) // neighbours must not matter below
					want = 1
				}
				if uint(data[bit/8]>>(bit%8)&1) != want {
					t.Fatalf("bit %d of %v is wrong", bit, n)
				}
			}
			if got, want := must(c.Decode(data)).String(), fmt.Sprintf("record(n = %v)", n); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
			if got, want := must(c.Sum([][]byte{data, data, data})).String(), fmt.Sprintf("record(n = %v)", n.Mul(n, big.NewInt(3))); got != want {
				t.Fatalf("the sum is %s, want %s", got, want)
			}
		}
		for _, outside := range []*big.Int{new(big.Int).Sub(low, big.NewInt(1)), new(big.Int).Add(low, span)} {
			if c.Encode(starlark.Tuple{starlark.MakeBigInt(outside)}, make([]byte, 18)) == nil {
				t.Fatalf("%v fits", outside)
			}
		}
	})
}

func TestSumAddsOnlyQuantities(t *testing.T) {
	inner := must(btfbuilder.Struct("inner", member{Name: "bytes", Type: btfbuilder.Array(btfbuilder.U8, 2)}, member{Name: "f", Type: btfbuilder.F32}))
	c := must(For(must(btfbuilder.Struct("s",
		member{Name: "n", Type: btfbuilder.U64}, member{Name: "comm", Type: btfbuilder.String(4)},
		member{Name: "p", Type: btfbuilder.Pointer(btfbuilder.Void)}, member{Name: "inner", Type: inner}, member{Name: "on", Type: btfbuilder.Bool},
	))))
	got := must(c.Sum([][]byte{
		encoded(c, `((1 << 64) - 1, "cat", 8, ([200, 1], 0.5), False)`), encoded(c, `{}`), encoded(c, `(2, "cat", 16, ([100], 1), True)`),
	}))
	if want := `record(n = 18446744073709551617, comm = "cat", p = None, inner = record(bytes = [300, 1], f = 1.5), on = True)`; got.String() != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if err := c.Encode(got, make([]byte, c.Size())); err == nil || !strings.Contains(err.Error(), "member n: 18446744073709551617 does not fit") {
		t.Errorf("storing the sum: %v", err)
	}
}

func TestTuplesAndCustomTypedefs(t *testing.T) {
	stack := &btf.Const{Type: &btf.Typedef{Name: "outer", Type: &btf.Typedef{Name: "stack", Type: btfbuilder.U32}}}
	key := must(btfbuilder.Struct(TupleName, member{Name: "f0", Type: btfbuilder.Array(btfbuilder.U16, 2)}, member{Name: "f1", Type: stack}))
	c := must(For(key, Custom{Typedef: "stack", Decode: func(data []byte) (starlark.Value, error) {
		return starlark.String(fmt.Sprint("stack ", data[0])), nil
	}}))
	got := must(c.Decode(encoded(must(For(key)), `([1, 2], 7)`)))
	if want := `((1, 2), "stack 7")`; got.String() != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if err := c.Encode(got, make([]byte, 8)); err == nil || err.Error() != "element [1]: a stack can only be read" {
		t.Errorf("got %v", err)
	}
}

func TestDecodeKeepsNoBytesAndKeysHash(t *testing.T) {
	c := must(For(btfbuilder.Array(must(btfbuilder.Struct("s", member{Name: "n", Type: btfbuilder.U8})), 1)))
	data := []byte{1}
	key := must(c.DecodeKey(data))
	data[0] = 2
	if _, err := key.Hash(); err != nil || key.String() != "(record(n = 1),)" {
		t.Errorf("got %s, %v", key, err)
	}
}

func TestDamagedTypesAreRefused(t *testing.T) {
	loop := &btf.Struct{Name: "loop", Size: 8}
	loop.Members = []btf.Member{{Name: "again", Type: loop}}
	var wide btf.Type = btfbuilder.U8
	for range 60 {
		wide = &btf.Union{Size: 1, Members: []btf.Member{{Name: "a", Type: wide}, {Name: "b", Type: wide}}}
	}
	for want, typ := range map[string]btf.Type{
		"contain themselves":   loop,
		"too many":             wide,
		"takes 1 to 16":        &btf.Int{},
		"lies outside":         &btf.Struct{Size: 2, Members: []btf.Member{{Name: "n", Type: btfbuilder.U32}}},
		"cannot be a bitfield": &btf.Struct{Size: 8, Members: []btf.Member{{Name: "f", Type: btfbuilder.F32, Offset: 1}}},
	} {
		if _, err := For(typ); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func eventCodec() (*Codec, []byte) {
	c := must(For(must(btfbuilder.Struct("event", member{Name: "pid", Type: btfbuilder.U32}, member{Name: "comm", Type: btfbuilder.String(16)}))))
	return c, encoded(c, `(7, "cat")`)
}

func TestReadingAMemberAllocatesOnlyTheRecord(t *testing.T) {
	c, data := eventCodec()
	if n := testing.AllocsPerRun(100, func() { must(must(c.View(data)).(*Record).Attr("pid")) }); n > 1 {
		t.Errorf("%v allocations, want 1", n)
	}
}

func BenchmarkViewAndReadAMember(b *testing.B) {
	c, data := eventCodec()
	b.ReportAllocs()
	for b.Loop() {
		must(must(c.View(data)).(*Record).Attr("pid"))
	}
}
