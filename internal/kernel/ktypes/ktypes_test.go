package ktypes_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/btfdump"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// chain links n structs by pointers, which makes 2n types.
func chain(n int, ring bool) btf.Type {
	last := btfbuilder.Pointer(btfbuilder.Void)
	link := last
	for range n {
		link = btfbuilder.Pointer(&btf.Struct{Name: "s", Size: 8, Members: []btf.Member{{Name: "next", Type: link}}})
	}
	if ring {
		last.Target = link.Target
	}
	return link
}

func TestDepthIsLimitedBeforeTheStackIs(t *testing.T) {
	testenv.Slow(t)
	for _, ring := range []bool{false, true} {
		if _, err := ktypes.Build(chain(51_000, ring)); err == nil || !strings.Contains(err.Error(), "too deep") {
			t.Errorf("got %v", err)
		}
	}
	must(must(ktypes.Build(chain(49_900, true))).ByID(1))

	var shallow []btf.Type
	for range 60 {
		shallow = append(shallow, chain(1000, true))
	}
	must(ktypes.Build(shallow...))
}

const object = `
enum colour { RED, GREEN = 7 };
struct node { struct node *next; enum colour c : 4; union { float f; const char name[3]; }; int (*call)(int, ...); };
typedef struct node node_t;
int first = 1; node_t second = {.c = GREEN};
int get(node_t *n) { return n->c; }
`

func compile(t *testing.T) string {
	testenv.RequireProgram(t, "clang")
	path := filepath.Join(t.TempDir(), "object.o")
	cmd := exec.Command("clang", "-target", "bpf", "-g", "-O2", "-x", "c", "-c", "-o", path, "-")
	cmd.Stdin = strings.NewReader(object)
	must(cmd.Output())
	return path
}

func TestELFDataSectionsHaveTheirLayout(t *testing.T) {
	spec := must(ktypes.Open(compile(t), nil))
	if got := must(btfbuilder.Member(must(spec.Lookup(".data")), "second")).Offset; got != 64 {
		t.Errorf("second is at bit %d, want 64", got)
	}
	if got := must(spec.Constant("GREEN")).Value; got != 7 {
		t.Errorf("GREEN is %d, want 7", got)
	}
}

// Whatever passes the checks must be safe to print, measure and decode.
func TestDamageNeverPanics(t *testing.T) {
	testenv.Slow(t)
	path := compile(t)
	random := rand.New(rand.NewPCG(1, 2))
	damage := func(whole []byte) []byte {
		raw := slices.Clone(whole)
		for range 1 + random.IntN(3) {
			raw[random.IntN(len(raw))] = byte(random.IntN(1 << (1 + random.IntN(8))))
		}
		return raw
	}
	raw, read := must(must(ktypes.Open(path, nil)).Table()).Marshal(), 0
	for range 4000 {
		if spec, err := ktypes.Parse("damaged", damage(raw), nil); err == nil {
			use(spec)
			read++
		}
	}
	if read < 400 {
		t.Errorf("only %d damaged inputs were read", read)
	}
	elf := must(os.ReadFile(path))
	for range 300 {
		must(0, os.WriteFile(path, damage(elf), 0o600))
		if spec, err := ktypes.Open(path, nil); err == nil {
			use(spec)
		}
	}
}

func use(spec *ktypes.Spec) {
	must(0, btfdump.Records{Table: must(spec.Wire())}.WriteText(new(strings.Builder)))
	_, _ = spec.Constant("RED")
	for _, typ := range must(spec.Types()) {
		_, _ = btfdump.C(typ)
		if c, err := codec.For(typ); err == nil && c.Size() < 1<<12 {
			data := make([]byte, c.Size())
			value := must(c.Decode(data))
			_, _ = value.String(), c.Encode(value, data)
			must(c.Sum([][]byte{data, data}))
		}
	}
}
