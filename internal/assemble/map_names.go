package assemble

import (
	"fmt"

	"github.com/cilium/ebpf"
)

// MapName is what a map operand calls itself, or "?".
func MapName(m Map) string {
	name := ""
	switch m := m.(type) {
	case interface{ Name() string }:
		name = m.Name()
	case fmt.Stringer:
		name = m.String()
	}
	if name == "" {
		return "?"
	}
	return name
}

// mapNames gives each map a name of its own: the second "hash" is "hash#2".
func (p *Program) mapNames() map[Map]string {
	names, count := map[Map]string{}, map[string]int{}
	for i := range p.Code {
		if m := p.Code[i].Map; m != nil && names[m] == "" {
			name := MapName(m)
			if count[name]++; count[name] > 1 {
				name = fmt.Sprintf("%s#%d", name, count[name])
			}
			names[m] = name
		}
	}
	return names
}

// Maps returns the program's maps by the names in its listing.
func (p *Program) Maps() map[string]Map {
	byName := map[string]Map{}
	for m, name := range p.mapNames() {
		byName[name] = m
	}
	return byName
}

// absentMap is a map of which only the name is known.
type absentMap string

func (m absentMap) String() string { return string(m) }

func (m absentMap) Handle() (*ebpf.Map, error) {
	return nil, fmt.Errorf("the text only names this map; give it to asm.parse as maps = {%q: ...}", string(m))
}
