// Package profile holds weighted stacks, and writes them for other tools.
package profile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

// Sample is a stack and its weight.
type Sample struct {
	// Labels, such as the name of a process, come outside all frames.
	Labels []string
	// Frames are outermost first.
	Frames []symbolize.Frame
	Weight int64
}

// Profile is samples whose weights are not negative, and add up to an int64.
type Profile struct {
	Samples []Sample
	Unit    string
	// Notes say what the samples lack.
	Notes []string
	// Period is the CPU time that a weight of 1 stands for. Like Start and Length, it may be zero.
	Period time.Duration
	Start  time.Time
	Length time.Duration
}

// Total is the sum of the weights.
func (p *Profile) Total() (total int64) {
	for _, sample := range p.Samples {
		total += sample.Weight
	}
	return total
}

// Names returns the labels and then the frames, as inert text. There is at least one.
func (s Sample) Names() []string {
	var names []string
	for _, label := range s.Labels {
		if label == "" {
			label = `""`
		}
		names = append(names, render.Escape(label))
	}
	for _, frame := range s.Frames {
		names = append(names, render.Escape(frame.Name()))
	}
	if names == nil {
		return []string{"[no frames]"}
	}
	return names
}

// Folded is a line for each sequence of names: the names between semicolons, a space and the weight.
func (p *Profile) Folded() string {
	weights := map[string]int64{}
	for _, sample := range p.Samples {
		names := sample.Names()
		for i, name := range names {
			names[i] = strings.ReplaceAll(name, ";", `\x3b`)
		}
		weights[strings.Join(names, ";")] += sample.Weight
	}
	var out strings.Builder
	for _, line := range slices.Sorted(maps.Keys(weights)) {
		fmt.Fprintf(&out, "%s %d\n", line, weights[line])
	}
	return out.String()
}
