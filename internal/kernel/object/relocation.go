package object

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

// The library shows a relocation's parts only in its text.
var relocationText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^CORERelocation\((\w+), .*\[([\d:]+)\], local_id=(\d+)\)$`)
})

// factNames are the library's, in the order of their numbers.
var factNames = []string{
	"byte_off", "byte_sz", "field_exists", "signed", "lshift_u64", "rshift_u64", "local_type_id", "target_type_id",
	"type_exists", "type_size", "enumval_exists", "enumval_value", "type_matches",
}

func readRelocation(relocation *btf.CORERelocation, types *btf.Spec) (*assemble.Relocation, error) {
	match := relocationText().FindStringSubmatch(relocation.String())
	if match == nil || !slices.Contains(factNames, match[1]) {
		return nil, fmt.Errorf("unknown relocation %s", relocation)
	}
	id, _ := strconv.Atoi(match[3])
	root, err := types.TypeByID(btf.TypeID(id))
	r := &assemble.Relocation{Fact: assemble.Fact(slices.Index(factNames, match[1])), Root: root}
	for step := range strings.SplitSeq(match[2], ":") {
		index, _ := strconv.Atoi(step)
		r.Path = append(r.Path, index)
	}
	return r, err
}
