package ktypes

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/fault"
)

// Spec is a set of types, both as a graph and in wire form.
type Spec struct {
	name  string
	base  *Spec
	graph *btf.Spec
	table func() (*btfbuilder.Table, error)
	// made holds the types that Build was given, by ID. They know whether they
	// are packed, which their copies in graph do not.
	made  map[btf.TypeID]btf.Type
	types []btf.Type
	enums map[string][]btf.TypeID // by the names of their constants

	bigEndian bool
	// distilled says that it is a module's .BTF.base, whose structs, unions and enums are only names and sizes.
	distilled bool
	// pointerSize is 0 unless the types came from an ELF file.
	pointerSize int
}

// trusted wraps BTF that the kernel has checked, and reads its wire form only
// if that is asked for.
func trusted(name, path string, graph *btf.Spec, base *Spec) *Spec {
	return &Spec{name: name, base: base, graph: graph, table: sync.OnceValues(func() (*btfbuilder.Table, error) {
		raw, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return parseTable(raw, base)
	})}
}

func parseTable(raw []byte, base *Spec) (*btfbuilder.Table, error) {
	if base == nil {
		return btfbuilder.Parse(raw, nil)
	}
	baseTable, err := base.table()
	if err != nil {
		return nil, err
	}
	return btfbuilder.Parse(raw, baseTable)
}

// FromTable wraps a table, which extends base unless that is nil. Messages
// call it by name.
func FromTable(name string, table *btfbuilder.Table, base *Spec) (*Spec, error) {
	s := &Spec{name: name, base: base, table: func() (*btfbuilder.Table, error) { return table, nil }}
	s.bigEndian = (*flat.Table)(table).BigEndian()
	var err error
	// Spec refuses a table that is too deep. For a split one it also parses the
	// base again, which a table too small to be deep is spared.
	const surelyShallow = 50_000
	if base == nil || table.Len() > surelyShallow {
		s.graph, err = table.Spec()
	}
	if base != nil && err == nil {
		s.graph, err = btf.LoadSplitSpecFromReader(strings.NewReader(string((*flat.Table)(table).WithoutSuffixes().Marshal())), base.graph)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Parse checks and reads raw BTF.
func Parse(name string, raw []byte, base *Spec) (*Spec, error) {
	table, err := parseTable(raw, base)
	if err != nil {
		return nil, err
	}
	return FromTable(name, table, base)
}

// Build returns the given types and all that they refer to.
func Build(types ...btf.Type) (*Spec, error) {
	table, err := btfbuilder.NewTable(types...)
	if err != nil {
		return nil, err
	}
	made := map[btf.TypeID]btf.Type{}
	for t := range typegraph.Reachable(types...) {
		if typegraph.Undefined(t) {
			return nil, fmt.Errorf("%s was never defined; give it members, or use a forward declaration", btfbuilder.Name(t))
		}
		id, _ := table.TypeID(t)
		made[id] = t
	}
	s, err := FromTable("the spec", table, nil)
	if err == nil {
		s.made = made
	}
	return s, err
}

// Name says where the types came from.
func (s *Spec) Name() string { return s.name }

// BigEndian reports whether the types are a big-endian target's.
func (s *Spec) BigEndian() bool { return s.bigEndian }

// NoteTarget lets the types of another machine be measured and read as its own.
func (s *Spec) NoteTarget() error {
	target := foreign.Target{Narrow: s.Narrow(), BigEndian: s.bigEndian}
	if target == (foreign.Target{}) {
		return nil
	}
	types, err := s.Types()
	foreign.Note(target, slices.Collect(typegraph.Reachable(types...)))
	return err
}

// Narrow reports whether the file or the types show that they are a 32-bit target's.
func (s *Spec) Narrow() bool {
	if s.pointerSize != 0 {
		return s.pointerSize == 4
	}
	for _, name := range []string{"long unsigned int", "unsigned long", "long int", "long"} {
		found, _ := s.graph.AnyTypesByName(name)
		for _, t := range found {
			if long, ok := t.(*btf.Int); ok {
				return long.Size == 4
			}
		}
	}
	types, _ := s.Types()
	return typegraph.HasNarrowPointers(types)
}

// Base returns the spec that s extends, or nil.
func (s *Spec) Base() *Spec { return s.base }

// Graph returns the types as cilium/ebpf holds them.
func (s *Spec) Graph() *btf.Spec { return s.graph }

// Table returns the types in wire form.
func (s *Spec) Table() (*btfbuilder.Table, error) { return s.table() }

// Wire is Table, for reading record by record.
func (s *Spec) Wire() (*flat.Table, error) {
	table, err := s.table()
	return (*flat.Table)(table), err
}

func (s *Spec) original(t btf.Type) btf.Type {
	if s.made != nil {
		if id, err := s.graph.TypeID(t); err == nil && s.made[id] != nil {
			return s.made[id]
		}
	}
	return t
}

// ID returns the ID of one of the spec's types.
func (s *Spec) ID(t btf.Type) (btf.TypeID, bool) {
	if s.made != nil {
		table, _ := s.table()
		return table.TypeID(t)
	}
	id, err := s.graph.TypeID(t)
	return id, err == nil
}

// ByID returns the type with this ID.
func (s *Spec) ByID(id btf.TypeID) (btf.Type, error) {
	t, err := s.graph.TypeByID(id)
	switch {
	case errors.Is(err, btf.ErrNotFound):
		return nil, &notFound{where: s.name, what: fmt.Sprint("type with ID ", id)}
	case err != nil:
		return nil, fmt.Errorf("%s: %w", s.name, err)
	case typegraph.Kind(t) == "unknown":
		return nil, fmt.Errorf("ID %d of %s is a declaration tag; read the tags of the type that it is on", id, s.name)
	}
	return s.original(t), nil
}

// Types returns the spec's own types by ID, less void and declaration tags.
// Do not change the slice.
func (s *Spec) Types() ([]btf.Type, error) {
	if s.types != nil {
		return s.types, nil
	}
	types := []btf.Type{}
	for t, err := range s.graph.All() {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		if _, void := t.(*btf.Void); !void {
			types = append(types, s.original(t))
		}
	}
	s.types = types
	return types, nil
}

// Verify has the kernel check the types.
func (s *Spec) Verify() error {
	if s.base != nil {
		return errors.New("the kernel checks split BTF only as it loads a module; merge it with its base first")
	}
	table, err := s.table()
	if err != nil {
		return err
	}
	handle, err := btf.NewHandleFromRawBTF(table.Marshal())
	var rejection *ebpf.VerifierError
	switch {
	case err == nil:
		return handle.Close()
	case errors.As(err, &rejection) && len(rejection.Log) > 0:
		return fmt.Errorf("the kernel rejects this BTF: %s", complaint(rejection.Log))
	case errors.Is(err, os.ErrPermission), errors.Is(err, btf.ErrNotSupported):
		return fault.Unsupportedf("not permitted to load BTF; run as root or with CAP_BPF")
	}
	return fmt.Errorf("the kernel rejects this BTF: %w", err)
}

// complaint picks the fault from the end of the kernel's log. A line about a
// member is indented, and follows the line of its type.
func complaint(log []string) string {
	last := log[len(log)-1]
	for i := len(log) - 1; i >= 0 && strings.HasPrefix(last, "\t"); i-- {
		if strings.HasPrefix(log[i], "[") {
			last = log[i] + ":" + last
		}
	}
	return strings.Join(strings.Fields(last), " ")
}
