package profile

import (
	"bytes"
	"slices"

	pprof "github.com/google/pprof/profile"

	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

// Pprof is the profile in pprof's compressed format. Labels become the outermost frames.
func (p *Profile) Pprof() []byte {
	b := pprofBuilder{
		out:       &pprof.Profile{SampleType: []*pprof.ValueType{valueType(p.Unit)}, Comments: p.Notes},
		locations: map[location]*pprof.Location{},
		functions: map[string]*pprof.Function{},
		mappings:  map[string]*pprof.Mapping{},
	}
	for _, sample := range p.Samples {
		b.addSample(sample)
	}
	var file bytes.Buffer
	_ = b.out.Write(&file) // a Buffer cannot fail
	return file.Bytes()
}

// valueType spells a unit as pprof must have it in order to scale it.
func valueType(unit string) *pprof.ValueType {
	times := map[string]string{"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds"}
	switch {
	case times[unit] != "":
		return &pprof.ValueType{Type: "time", Unit: times[unit]}
	case unit == "bytes":
		return &pprof.ValueType{Type: "space", Unit: unit}
	}
	return &pprof.ValueType{Type: render.Escape(unit), Unit: "count"}
}

// A pprofBuilder adds each location, function and mapping once.
type pprofBuilder struct {
	out       *pprof.Profile
	locations map[location]*pprof.Location
	functions map[string]*pprof.Function
	mappings  map[string]*pprof.Mapping
}

type location struct {
	name, module string
	address      uint64
}

func (b *pprofBuilder) addSample(sample Sample) {
	var stack []*pprof.Location
	for i, name := range slices.Backward(sample.Names()) {
		l := location{name: name}
		if frame := i - len(sample.Labels); frame >= 0 && frame < len(sample.Frames) {
			l.module, l.address = moduleOf(sample.Frames[frame]), sample.Frames[frame].Address
		}
		stack = append(stack, b.location(l))
	}
	b.out.Sample = append(b.out.Sample, &pprof.Sample{Location: stack, Value: []int64{sample.Weight}})
}

func moduleOf(frame symbolize.Frame) string {
	if frame.Kernel && frame.Module == "" {
		return "[kernel]"
	}
	return render.Escape(frame.Module)
}

func (b *pprofBuilder) location(l location) *pprof.Location {
	if b.locations[l] == nil {
		b.locations[l] = &pprof.Location{
			ID:      uint64(len(b.out.Location) + 1),
			Mapping: b.mapping(l.module),
			Address: l.address,
			Line:    []pprof.Line{{Function: b.function(l.name)}},
		}
		b.out.Location = append(b.out.Location, b.locations[l])
	}
	return b.locations[l]
}

func (b *pprofBuilder) function(name string) *pprof.Function {
	if b.functions[name] == nil {
		// With no SystemName, pprof shows the name as it is.
		b.functions[name] = &pprof.Function{ID: uint64(len(b.out.Function) + 1), Name: name}
		b.out.Function = append(b.out.Function, b.functions[name])
	}
	return b.functions[name]
}

func (b *pprofBuilder) mapping(module string) *pprof.Mapping {
	if b.mappings[module] == nil {
		// HasFunctions keeps pprof from looking for the file.
		b.mappings[module] = &pprof.Mapping{ID: uint64(len(b.out.Mapping) + 1), File: module, HasFunctions: true}
		b.out.Mapping = append(b.out.Mapping, b.mappings[module])
	}
	return b.mappings[module]
}
