package perfevent

import (
	"slices"
	"strings"
	"sync"
)

// Count is the amount of an event, by the name that it was opened with.
type Count struct {
	Event  string
	Amount float64
	Known  bool
}

// Derived is a figure that is worked out from counts. It is not Known if one of
// them is not, or if the divisor is 0.
type Derived struct {
	Name  string
	Value float64
	Known bool
}

// A ratio divides two events, each of which has several spellings.
type ratio struct {
	name         string
	above, below []string
}

var ratios = sync.OnceValue(func() []ratio {
	all := []ratio{
		{"ipc", []string{"instructions", "inst_retired"}, []string{"cycles", "cpu-cycles", "cpu_cycles"}},
		{"branch_miss_ratio", []string{"branch-misses"}, []string{"branches", "branch-instructions"}},
		{"cache_miss_ratio", []string{"cache-misses"}, []string{"cache-references"}},
	}
	for pair := range slices.Chunk(cacheNames(), 2) {
		accesses, misses := pair[0], pair[1]
		name := strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(misses, "-misses"), "-", "_"))
		all = append(all, ratio{name + "_miss_ratio", []string{misses}, []string{accesses}})
	}
	return all
})

// Derive gives each figure whose events are among counts. Only events of the
// same PMU and modifiers are divided, and those end the figure's name, as in
// ipc:u. CPUs used needs the nanoseconds that elapsed, and is left out if they are 0.
func Derive(counts []Count, elapsed float64) (figures []Derived) {
	add := func(name string, above, below Count) {
		if !slices.ContainsFunc(figures, func(d Derived) bool { return d.Name == name }) {
			figure := Derived{Name: name, Known: above.Known && below.Known && below.Amount != 0}
			if figure.Known {
				figure.Value = above.Amount / below.Amount
			}
			figures = append(figures, figure)
		}
	}
	for _, count := range counts {
		if name, _ := splitQualifiers(count.Event); elapsed > 0 && (name == "cpu-clock" || name == "task-clock") {
			add("cpus_used", count, Count{Amount: elapsed, Known: true})
		}
	}
	for _, r := range ratios() {
		for _, above := range counts {
			name, qualifiers := splitQualifiers(above.Event)
			if !slices.Contains(r.above, name) {
				continue
			}
			for _, below := range counts {
				if name, others := splitQualifiers(below.Event); others == qualifiers && slices.Contains(r.below, name) {
					add(r.name+qualifiers, above, below)
				}
			}
		}
	}
	return figures
}

// splitQualifiers turns cpu_core/cycles/uD into cycles and :cpu_core:u. It
// drops the modifiers that do not change what is counted.
func splitQualifiers(event string) (name, qualifiers string) {
	name, modifiers, _ := strings.Cut(event, ":")
	if parts := strings.SplitN(event, "/", 3); len(parts) == 3 {
		name, qualifiers, modifiers = parts[1], ":"+parts[0], parts[2]
	}
	separator := ":"
	for _, letter := range "ukhIGH" {
		if strings.ContainsRune(modifiers, letter) {
			qualifiers, separator = qualifiers+separator+string(letter), ""
		}
	}
	return name, qualifiers
}
