package perfevent

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bpfsh/bpfsh/internal/fault"
)

var configWords = []string{"config", "config1", "config2"}

// encoder gathers terms such as umask=0x1 into the words of perf_event_attr.
type encoder struct {
	pmus
	pmu      string
	words    [3]uint64
	values   map[string]uint64
	required []string // what an alias leaves to the user, as core=?
	unit     Unit
}

func (e *encoder) encode(terms string) (Encoding, error) {
	typ, err := e.typeOf(e.pmu)
	if err != nil {
		return Encoding{}, err
	}
	if _, isAlias := e.aliasTerms(e.pmu, terms); !isAlias && e.isCore(e.pmu) {
		if generic, err := parseGeneric(terms); err == nil { // as in cpu_core/cycles/
			return generic.onCore(e.pmu, typ), nil
		}
	}
	if err := e.addTerms(terms, true); err != nil {
		return Encoding{}, err
	}
	for _, name := range e.required {
		if _, ok := e.values[name]; !ok {
			return Encoding{}, fmt.Errorf("it needs a value, as in %s/%s,%s=0/", e.pmu, terms, name)
		}
	}
	return Encoding{PMU: e.pmu, Type: typ, Config: e.words[0], Config1: e.words[1], Config2: e.words[2], Shared: e.isUncore(e.pmu)}, nil
}

// addAlias takes the terms and the unit of one of the PMU's named events.
func (e *encoder) addAlias(alias, terms string) (err error) {
	file := e.aliasFile(e.pmu, alias)
	e.unit.Name, _ = e.read(e.pmu, "events", file+".unit")
	if text, ok := e.read(e.pmu, "events", file+".scale"); ok {
		if e.unit.Scale, err = strconv.ParseFloat(text, 64); err != nil {
			return fmt.Errorf("the scale of %s/%s/ is %q, which is not a number", e.pmu, file, text)
		}
	}
	return e.addTerms(terms, false)
}

func (e *encoder) addTerms(terms string, fromUser bool) error {
	for term := range strings.SplitSeq(terms, ",") {
		name, text, hasValue := strings.Cut(strings.TrimSpace(term), "=")
		format, isField := e.read(e.pmu, "format", name)
		if slices.Contains(configWords, name) {
			format, isField = name+":0-63", true
		}
		alias := name
		if name == "event" && hasValue {
			alias = text
		}
		expansion, isAlias := e.aliasTerms(e.pmu, alias)
		raw, isRaw := parseRaw(term)
		var err error
		switch {
		case terms == "", name == "name", name == "period", name == "freq": // none changes what is counted
		case fromUser && isAlias && (name == "event" || !isField && !hasValue):
			err = e.addAlias(alias, expansion)
		case isField && text == "?":
			e.required = append(e.required, name)
		case isField && !hasValue:
			err = e.set(name, format, 1)
		case isField:
			var value uint64
			if value, err = parseNumber(text); err == nil {
				err = e.set(name, format, value)
			}
		case isRaw:
			err = e.set("config", "config:0-63", raw)
		default:
			known := slices.Concat(e.list(e.pmu, "events"), e.list(e.pmu, "format"), configWords)
			err = fmt.Errorf("the PMU %s has no event or term %q%s", e.pmu, name, fault.Suggest(name, known))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseNumber reads decimal or hex; a leading zero does not mean octal to perf.
func parseNumber(text string) (uint64, error) {
	digits, base := text, 10
	if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		digits, base = hex, 16
	}
	value, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a decimal or 0x number of 64 bits", text)
	}
	return value, nil
}

// set spreads a value, low bits first, over a format such as config:0-7,32-35.
func (e *encoder) set(name, format string, value uint64) error {
	if earlier, ok := e.values[name]; ok && earlier != value {
		return fmt.Errorf("%s is given as both %#x and %#x", name, earlier, value)
	}
	e.values[name] = value
	wordName, ranges, _ := strings.Cut(format, ":")
	word := slices.Index(configWords, wordName)
	if word < 0 {
		return fault.Unsupportedf("the term %s is in %s, which bpfsh cannot set", name, wordName)
	}
	mask, err := parseMask(ranges)
	if err != nil {
		return fmt.Errorf("the format of %s, %q: %w", name, format, err)
	}
	rest, width := value, 0
	for ; mask != 0; mask &= mask - 1 {
		e.words[word] |= (mask & -mask) * (rest & 1)
		rest, width = rest>>1, width+1
	}
	if rest != 0 {
		return fmt.Errorf("%s=%#x does not fit: the most is %#x", name, value, uint64(1)<<width-1)
	}
	return nil
}

func parseMask(ranges string) (mask uint64, err error) {
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 6)
		high, highErr := strconv.ParseUint(last, 10, 6)
		if lowErr != nil || highErr != nil || low > high {
			return 0, errors.New("want ranges of bits from 0 to 63")
		}
		mask |= (2<<high - 1) &^ (1<<low - 1)
	}
	return mask, nil
}
