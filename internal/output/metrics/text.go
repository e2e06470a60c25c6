// Package metrics writes Prometheus's text format and serves it over HTTP.
package metrics

import (
	"bytes"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// Reserved starts the names of bpfsh's own metrics and labels.
const Reserved = "bpfsh_"

// Labels is a list of labels as it is written between braces.
type Labels string

var quoteLabel = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// With adds a label. Its value is inert wherever it is shown later, and
// doubling its backslashes first keeps different values different.
func (l Labels) With(name, value string) Labels {
	if l != "" {
		l += ","
	}
	inert := render.Escape(strings.ReplaceAll(value, `\`, `\\`))
	return l + Labels(name+`="`+quoteLabel.Replace(inert)+`"`)
}

// CheckName refuses what Prometheus would as the name of a metric or a label.
func CheckName(name string) error {
	foreign := func(r rune) bool {
		return r != '_' && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
	}
	switch {
	case name == "" || name[0] <= '9' || strings.ContainsFunc(name, foreign):
		return fmt.Errorf("%q must be letters, digits and underscores, and not start with a digit", name)
	case strings.HasPrefix(name, "__"):
		return fmt.Errorf("%q starts with __, which Prometheus keeps for itself", name)
	}
	return nil
}

// Page is the answer to one scrape.
type Page struct{ bytes.Buffer }

func (p *Page) header(name, kind, help string) {
	help = strings.ReplaceAll(render.Escape(help), `\`, `\\`)
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (p *Page) sample(name string, labels Labels, value any) {
	if labels == "" {
		fmt.Fprintf(p, "%s %v\n", name, value)
	} else {
		fmt.Fprintf(p, "%s{%s} %v\n", name, labels, value)
	}
}

// number writes n in the metric's unit. The scale counts as the decimal that
// was written, so that 15 times 1e-9 is 1.5e-08 with no stray digits.
func (f *Family) number(n aggregate.Int) string {
	if f.Scale == 0 {
		return n.String()
	}
	scaled, _ := new(big.Rat).SetString(strconv.FormatFloat(f.Scale, 'g', -1, 64))
	value, _ := scaled.Mul(scaled, new(big.Rat).SetInt(n.Big())).Float64()
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// A bound is the le label of a bucket.
type bound struct {
	text    string
	largest aggregate.Int
}

// bounds depends on the layout alone, so that every scrape of every machine
// has the same buckets. Samples are integers, so a bucket that excludes High
// holds those up to High-1.
func (f *Family) bounds() []bound {
	var list []bound
	var last float64
	for _, high := range f.Layout.Edges() {
		if high.Negative() && !f.Layout.Linear() {
			continue // all negative samples share le="-1"
		}
		largest := high.Add(aggregate.Signed(-1))
		// Prometheus reads le as a float, and two that are equal would collide.
		text := f.number(largest)
		value, _ := strconv.ParseFloat(text, 64)
		if len(list) > 0 && value == last {
			list = list[:len(list)-1]
		}
		list, last = append(list, bound{text, largest}), value
	}
	return list
}

func (p *Page) buckets(name string, labels Labels, bounds []bound, s *aggregate.Summary) {
	rest, count := s.Buckets(), uint64(0)
	for _, b := range bounds {
		for len(rest) > 0 && !rest[0].NoHigh && rest[0].High.Add(aggregate.Signed(-1)).Cmp(b.largest) <= 0 {
			count, rest = count+rest[0].Count, rest[1:]
		}
		p.sample(name, labels.With("le", b.text), count)
	}
	p.sample(name, labels.With("le", "+Inf"), s.Count)
}
