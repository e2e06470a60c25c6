package perfevent

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// pmus is the sysfs folder in which each performance monitoring unit describes
// its events and the fields of their encoding.
type pmus struct{ fs.FS }

func (p pmus) read(parts ...string) (string, bool) {
	text, err := fs.ReadFile(p, strings.Join(parts, "/"))
	return strings.TrimSpace(string(text)), err == nil
}

// list leaves out the files that describe an event, such as NAME.unit.
func (p pmus) list(parts ...string) (names []string) {
	entries, _ := fs.ReadDir(p, strings.Join(parts, "/"))
	for _, entry := range entries {
		if !slices.Contains([]string{".scale", ".unit", ".per-pkg", ".snapshot"}, path.Ext(entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (p pmus) eventNames() (names []string) {
	for _, pmu := range p.list(".") {
		names = append(names, p.list(pmu, "events")...)
	}
	return names
}

// cores lists the PMUs of the kinds of core. A hybrid processor has several.
func (p pmus) cores() []string {
	return slices.DeleteFunc(p.list("."), func(pmu string) bool { return !p.isCore(pmu) })
}

func (p pmus) isCore(pmu string) bool {
	_, hasCPUs := p.read(pmu, "cpus")
	return hasCPUs || pmu == "cpu"
}

func (p pmus) typeOf(pmu string) (uint32, error) {
	text, _ := p.read(pmu, "type")
	typ, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the type of the PMU %s: %w", pmu, err)
	}
	return uint32(typ), nil
}

// onEveryCore spells a generic event for each kind of core.
func (p pmus) onEveryCore(generic Encoding) (event Event, err error) {
	cores := p.cores()
	if len(cores) < 2 {
		return Event{Encodings: []Encoding{generic}}, nil
	}
	for _, pmu := range cores {
		typ, err := p.typeOf(pmu)
		if err != nil {
			return Event{}, err
		}
		event.Encodings = append(event.Encodings, generic.onCore(pmu, typ))
	}
	return event, nil
}

// family is the name that the numbered copies of an uncore PMU share: imc for uncore_imc_0.
func family(pmu string) string {
	if stem, numbered := strings.CutSuffix(strings.TrimRight(pmu, "0123456789"), "_"); numbered {
		pmu = stem
	}
	return strings.TrimPrefix(pmu, "uncore_")
}

func (p pmus) isUncore(pmu string) bool {
	_, shared := p.read(pmu, "cpumask")
	return shared
}

// alias finds an event that is named without its PMU. It covers every kind of
// core, or every copy of an uncore PMU, that has the name.
func (p pmus) alias(name string) (Event, error) {
	var owners []string
	for _, pmu := range p.list(".") {
		if _, ok := p.aliasTerms(pmu, name); ok {
			owners = append(owners, pmu)
		}
	}
	if len(owners) == 0 {
		return Event{}, ErrUnknown
	}
	first := owners[0]
	for _, pmu := range owners[1:] {
		cores := p.isCore(pmu) && p.isCore(first)
		copies := p.isUncore(pmu) && p.isUncore(first) && family(pmu) == family(first)
		if !cores && !copies {
			return Event{}, fmt.Errorf("several PMUs have it (%s); name one, as in %s/%s/", strings.Join(owners, ", "), first, name)
		}
	}
	return p.eventOn(owners, name)
}

// aliasFile is the PMU's own spelling of a name, or "".
func (p pmus) aliasFile(pmu, name string) string {
	for _, alias := range p.list(pmu, "events") {
		if strings.EqualFold(alias, name) {
			return alias
		}
	}
	return ""
}

func (p pmus) aliasTerms(pmu, name string) (string, bool) {
	if file := p.aliasFile(pmu, name); file != "" {
		return p.read(pmu, "events", file)
	}
	return "", false
}

// event encodes pmu/terms/.
func (p pmus) event(name, terms string) (Event, error) {
	if _, exists := p.read(name, "type"); exists {
		return p.eventOn([]string{name}, terms)
	}
	copies := slices.DeleteFunc(p.list("."), func(pmu string) bool {
		return !p.isUncore(pmu) || family(pmu) != strings.TrimPrefix(name, "uncore_")
	})
	if len(copies) == 0 {
		return Event{}, p.missing(name)
	}
	return p.eventOn(copies, terms)
}

// eventOn is the sum of an event over these PMUs.
func (p pmus) eventOn(names []string, terms string) (event Event, err error) {
	for i, pmu := range names {
		e := encoder{pmus: p, pmu: pmu, values: map[string]uint64{}}
		encoding, err := e.encode(terms)
		if err != nil {
			return Event{}, err
		}
		if i > 0 && e.unit != event.Unit {
			return Event{}, fmt.Errorf("%s and %s count it in different units; name one of them", names[0], pmu)
		}
		event.Encodings, event.Unit = append(event.Encodings, encoding), e.unit
	}
	return event, nil
}

// missing tells a slip from a PMU that other machines have.
func (p pmus) missing(pmu string) error {
	names := p.list(".")
	if near := fault.Suggest(pmu, names); near != "" && pmu != "cpu" {
		return fmt.Errorf("no PMU is named %q%s", pmu, near)
	}
	return fault.Unsupportedf("this machine has no PMU %q, only %s", pmu, strings.Join(names, ", "))
}
