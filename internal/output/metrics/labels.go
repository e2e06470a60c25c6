package metrics

import (
	"fmt"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/bpfsh/bpfsh/internal/script/render"
)

// Reserved starts the names of bpfsh's own metrics and labels.
const Reserved = "bpfsh_"

// Labels is a list of labels that can be sorted and be the key of a map: names
// and values in turn, each followed by a terminator that neither can hold.
type Labels string

const terminator = "\x00"

const (
	// EmptyKey marks a key whose labels are all empty, which Prometheus would
	// take for no labels.
	EmptyKey Labels = Reserved + "key" + terminator + "empty" + terminator
	// otherKeys is the series of the keys that came after the limit.
	otherKeys Labels = Reserved + "key" + terminator + "other" + terminator
)

// With adds a label. Its value is inert wherever it is shown later, and
// doubling its backslashes first keeps different values different.
func (l Labels) With(name, value string) Labels {
	inert := render.Escape(strings.ReplaceAll(value, `\`, `\\`))
	return l + Labels(name+terminator+inert+terminator)
}

func (l Labels) pairs() (pairs []*dto.LabelPair) {
	fields := strings.Split(string(l), terminator)
	for pair := range slices.Chunk(fields[:len(fields)-1], 2) {
		pairs = append(pairs, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
	}
	return pairs
}

// CheckName refuses what Prometheus would as the name of a metric or a label.
func CheckName(name string) error {
	switch {
	case !model.LegacyValidation.IsValidLabelName(name):
		return fmt.Errorf("%q must be letters, digits and underscores, and not start with a digit", name)
	case strings.HasPrefix(name, model.ReservedLabelPrefix):
		return fmt.Errorf("%q starts with __, which Prometheus keeps for itself", name)
	}
	return nil
}
