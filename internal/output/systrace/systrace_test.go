package systrace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

func TestSignaturesHaveKnownKinds(t *testing.T) {
	for id, c := range loadTables().calls {
		for i, a := range c.arguments {
			if a.show == nil {
				t.Errorf("argument %d of %s (%#x) has no kind", i, c.name, id)
			}
		}
	}
	for id, copies := range Copies(32) {
		if len(copies) > 4 {
			t.Errorf("%#x needs %d copies, and probes make 4", id, len(copies))
		}
	}
}

func TestEveryCallHasASignature(t *testing.T) {
	const withoutCode = "_sysctl afs_syscall create_module epoll_ctl_old epoll_wait_old get_kernel_syms getpmsg lookup_dcookie nfsservctl " +
		"putpmsg query_module security sysfs tuxcall uprobe uretprobe vserver"
	known := parseSignatures(signatures)
	for number := range 470 { // later ones show their registers until they are added
		name := sysnames.Syscall(number)
		if _, ok := known[name]; !ok && name != "" && !slices.Contains(strings.Fields(withoutCode), name) {
			t.Error(name)
		}
	}
}

func record(data []byte, words ...uint64) (all []byte) {
	for _, word := range words {
		all = binary.NativeEndian.AppendUint64(all, word)
	}
	return append(all, data...)
}

// Whatever a process passes, each call is one line of JSON in printable ASCII.
func TestAnyArgumentsGiveOneLine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var out bytes.Buffer
	p := NewPrinter(&out, Options{JSON: true, Limit: 32})
	value := func() uint64 {
		return []uint64{0, 1, 2, 10, 16, 200, 1 << 63, ^uint64(0), random.Uint64()}[random.IntN(9)]
	}
	for _, id := range slices.Sorted(maps.Keys(loadTables().calls)) {
		for range 10 {
			words := []uint64{Entered, 1, 5, 7, 7, id, 0, 0, value(), value(), value(), value(), value(), value()}
			for _, kind := range []uint64{Entered, Returned} {
				for _, address := range words[8:] {
					var data []byte
					for range random.IntN(40) {
						data = record(data, value())
					}
					if err := p.Add(record(data, Memory, 1, 5, address)); err != nil {
						t.Fatal(err)
					}
				}
				words[0], words[6] = kind, value()
				if err := p.Add(record(nil, words...)); err != nil {
					t.Fatal(err)
				}
			}
			line, _ := strings.CutSuffix(out.String(), "\n")
			if !json.Valid([]byte(line)) || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Fatalf("%q", line)
			}
			out.Reset()
		}
	}
}
