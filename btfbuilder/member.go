package btfbuilder

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/fault"
)

// maxMembers bounds the work on anonymous members that share their types.
const maxMembers = 1 << 18

// Members returns the members that C reaches by name in a struct or union, or
// a typedef of one. An anonymous member gives way to its own members, with
// offsets from the start of t. A data section's members are its variables.
func Members(t btf.Type) ([]btf.Member, error) {
	own, composite := typegraph.Members(btf.UnderlyingType(t))
	switch under := btf.UnderlyingType(t).(type) {
	case *btf.Datasec:
		return variables(under)
	case *btf.Fwd:
		return nil, fmt.Errorf("%s is only declared, so its members are unknown", Name(under))
	}
	if !composite {
		return nil, fmt.Errorf("%s is not a struct or union, so it has no members", Name(t))
	}
	named := make([]btf.Member, 0, len(own))
	steps := 0
	var add func(members []btf.Member, base uint64, depth int) error
	add = func(members []btf.Member, base uint64, depth int) error {
		if steps += len(members); depth >= maxNesting {
			return errNesting
		}
		for _, member := range members {
			offset := base + uint64(member.Offset)
			if offset > math.MaxUint32 || steps > maxMembers {
				return fmt.Errorf("%s has over %d members, or one that starts past 512 MiB", Name(t), maxMembers)
			}
			if member.Name != "" {
				member.Offset = btf.Bits(offset)
				named = append(named, member)
				continue
			}
			inner, _ := typegraph.Members(btf.UnderlyingType(member.Type))
			if err := add(inner, offset, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	if err := add(own, 0, 0); err != nil {
		return nil, err
	}
	return named, nil
}

func variables(section *btf.Datasec) ([]btf.Member, error) {
	var members []btf.Member
	for _, entry := range section.Vars {
		if entry.Offset > math.MaxUint32/8 {
			return nil, fmt.Errorf("%s has a variable that starts past 512 MiB", Name(section))
		}
		if v, ok := entry.Type.(*btf.Var); ok {
			members = append(members, btf.Member{Name: v.Name, Type: v.Type, Offset: btf.Bits(8 * entry.Offset), Tags: v.Tags})
		}
	}
	return members, nil
}

// Member returns the one of t's [Members] with this name. Its Offset is in
// bits, and its BitfieldSize is 0 unless it is a bitfield. As in C++, a class's
// own member hides one of a base class, and a name that two bases have is an error.
func Member(t btf.Type, name string) (btf.Member, error) {
	members, err := Members(t)
	if err != nil {
		return btf.Member{}, err
	}
	var names []string
	var found []btf.Member
	for _, member := range members {
		if names = append(names, member.Name); member.Name == name {
			found = append(found, member)
		}
	}
	if len(found) == 0 {
		return btf.Member{}, fmt.Errorf("%s has no member %s%s", Name(t), name, fault.Suggest(name, names))
	}
	if len(found) > 1 {
		found, _ = unhidden(t, name)
	}
	if len(found) != 1 {
		return btf.Member{}, fmt.Errorf("%s has several members named %s, as from two base classes; cast its address to the one you mean", Name(t), name)
	}
	return found[0], nil
}

// unhidden returns t's own members of a name, or else those of its bases. A base
// is an anonymous member whose type has a name.
func unhidden(t btf.Type, name string) (found []btf.Member, own bool) {
	var inherited []btf.Member
	members, _ := typegraph.Members(btf.UnderlyingType(t))
	for _, member := range members {
		switch member.Name {
		case name:
			found = append(found, member)
		case "":
			inner, innerOwn := unhidden(member.Type, name)
			for i := range inner {
				inner[i].Offset += member.Offset
			}
			if innerOwn && member.Type.TypeName() == "" {
				found = append(found, inner...)
			} else {
				inherited = append(inherited, inner...)
			}
		}
	}
	if len(found) > 0 {
		return found, true
	}
	return inherited, false
}
