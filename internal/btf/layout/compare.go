package layout

import (
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// Change is how a type differs between two sets. Old or New is nil if only the other set has it.
type Change struct {
	Name    string         `json:"name"`
	Old     *Layout        `json:"old"`
	New     *Layout        `json:"new"`
	Members []MemberChange `json:"members"`
}

// MemberChange is a member that was added, removed, moved or given another type.
type MemberChange struct {
	Name string  `json:"name"`
	Old  *Member `json:"old"`
	New  *Member `json:"new"`
}

// Compare gives the named types whose layouts differ, in order of name. Where several types have
// one name, those that are alike in both sets are left out, and the rest are paired only if one is left on each side.
func Compare(old, current []btf.Type, line uint64) ([]Change, error) {
	sides := map[string]*[2][]*Layout{}
	for side, types := range [][]btf.Type{old, current} {
		for _, t := range Named(types) {
			l, err := Of(t, line)
			if err != nil {
				return nil, err
			}
			name := l.Type.String()
			if sides[name] == nil {
				sides[name] = new([2][]*Layout)
			}
			if !slices.ContainsFunc(sides[name][side], l.alike) {
				sides[name][side] = append(sides[name][side], l)
			}
		}
	}
	changes := []Change{}
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		gone, added := unmatched(sides[name][0], sides[name][1]), unmatched(sides[name][1], sides[name][0])
		if len(gone) == 1 && len(added) == 1 {
			changes = append(changes, Change{name, gone[0], added[0], memberChanges(gone[0], added[0])})
			continue
		}
		for _, l := range gone {
			changes = append(changes, Change{name, l, nil, []MemberChange{}})
		}
		for _, l := range added {
			changes = append(changes, Change{name, nil, l, []MemberChange{}})
		}
	}
	return changes, nil
}

func unmatched(some, others []*Layout) []*Layout {
	return slices.DeleteFunc(slices.Clone(some), func(l *Layout) bool { return slices.ContainsFunc(others, l.alike) })
}

func (l *Layout) alike(other *Layout) bool {
	return l.Size == other.Size && len(memberChanges(l, other)) == 0
}

func memberChanges(old, current *Layout) []MemberChange {
	// A C++ class may repeat the name of a base's member, so each name has a queue.
	left := map[string][]*Member{}
	for i, m := range old.Members {
		left[m.Name] = append(left[m.Name], &old.Members[i])
	}
	changes := []MemberChange{}
	for i, m := range current.Members {
		var before *Member
		if queue := left[m.Name]; len(queue) > 0 {
			before, left[m.Name] = queue[0], queue[1:]
		}
		if before == nil || !before.alike(m) {
			changes = append(changes, MemberChange{m.Name, before, &current.Members[i]})
		}
	}
	for i, m := range old.Members {
		if slices.Contains(left[m.Name], &old.Members[i]) {
			changes = append(changes, MemberChange{m.Name, &old.Members[i], nil})
		}
	}
	return changes
}

func (m Member) alike(other Member) bool {
	return m.BitOffset == other.BitOffset && m.BitSize == other.BitSize && m.Size == other.Size && slices.Equal(m.Type.words(), other.Type.words())
}

// words are the same for gcc's "long unsigned int" and clang's "unsigned long".
func (t Type) words() []string {
	words := strings.FieldsFunc(t.String(), func(r rune) bool { return r == ' ' || r == '[' || r == '(' || r == ')' || r == ',' })
	slices.Sort(words)
	return slices.DeleteFunc(words, func(word string) bool { return word == "int" })
}
