package profile

import (
	"bytes"
	"slices"
	"strings"

	pprof "github.com/google/pprof/profile"

	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

// Pprof is the profile in pprof's compressed format. Labels become the outermost frames.
func (p *Profile) Pprof() []byte {
	b := pprofBuilder{
		out:       &pprof.Profile{SampleType: []*pprof.ValueType{valueType(p.Unit)}, Comments: p.Notes},
		locations: map[location]*pprof.Location{},
		functions: map[function]*pprof.Function{},
		mappings:  map[mapping]*pprof.Mapping{},
	}
	if !p.Start.IsZero() {
		b.out.TimeNanos, b.out.DurationNanos = p.Start.UnixNano(), p.Length.Nanoseconds()
	}
	if p.Period != 0 {
		b.out.PeriodType, b.out.Period = &pprof.ValueType{Type: "cpu", Unit: "nanoseconds"}, p.Period.Nanoseconds()
		b.out.SampleType = append(b.out.SampleType, b.out.PeriodType)
	}
	for _, sample := range p.Samples {
		b.addSample(sample)
	}
	b.putProgramFirst()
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
	functions map[function]*pprof.Function
	mappings  map[mapping]*pprof.Mapping
}

type mapping struct {
	module string
	symbolize.Segment
}

type function struct {
	name, file string
	firstLine  int
}

// location has the innermost function at an address, which settles those that it is inlined into.
type location struct {
	mapping
	function
	address uint64
}

func (b *pprofBuilder) addSample(sample Sample) {
	out := &pprof.Sample{Value: []int64{sample.Weight}}
	if b.out.Period != 0 {
		out.Value = append(out.Value, sample.Weight*b.out.Period)
	}
	for end := len(sample.Frames); end > 0; {
		start := end - 1
		for start > 0 && sample.Frames[start].Origin == symbolize.Inlined {
			start--
		}
		out.Location = append(out.Location, b.location(sample.Frames[start:end]))
		end = start
	}
	if len(sample.Labels) > 0 || len(sample.Frames) == 0 {
		for _, label := range slices.Backward(Sample{Labels: sample.Labels}.Names()) {
			out.Location = append(out.Location, b.location([]symbolize.Frame{{Function: label}}))
		}
	}
	b.out.Sample = append(b.out.Sample, out)
}

func mappingOf(frame symbolize.Frame) mapping {
	m := mapping{module: frame.Module}
	if frame.Kernel && frame.Module == "" {
		m.module = "[kernel]"
	}
	if frame.Segment != nil {
		m.Segment = *frame.Segment
	}
	return m
}

func functionOf(frame symbolize.Frame) function {
	f := function{name: frame.Name(), file: frame.File}
	if frame.Origin == symbolize.Python {
		f.firstLine = frame.Line
	}
	return f
}

// location takes a function's frame, and then those of the calls inlined at its address.
func (b *pprofBuilder) location(frames []symbolize.Frame) *pprof.Location {
	innermost := frames[len(frames)-1]
	l := location{mappingOf(innermost), functionOf(innermost), innermost.Address}
	if b.locations[l] == nil {
		out := &pprof.Location{ID: uint64(len(b.out.Location) + 1), Mapping: b.mapping(l.mapping), Address: l.address}
		for _, frame := range slices.Backward(frames) {
			out.Line = append(out.Line, pprof.Line{Function: b.function(functionOf(frame)), Line: int64(frame.Line)})
			if frame.Line != 0 {
				out.Mapping.HasFilenames, out.Mapping.HasLineNumbers, out.Mapping.HasInlineFrames = true, true, true
			}
		}
		b.locations[l], b.out.Location = out, append(b.out.Location, out)
	}
	return b.locations[l]
}

func (b *pprofBuilder) function(f function) *pprof.Function {
	if b.functions[f] == nil {
		// With no SystemName, pprof shows the name as it is.
		b.functions[f] = &pprof.Function{
			ID: uint64(len(b.out.Function) + 1), Name: render.Escape(f.name), Filename: render.Escape(f.file), StartLine: int64(f.firstLine),
		}
		b.out.Function = append(b.out.Function, b.functions[f])
	}
	return b.functions[f]
}

func (b *pprofBuilder) mapping(m mapping) *pprof.Mapping {
	if b.mappings[m] == nil {
		// HasFunctions keeps pprof from looking for the file.
		b.mappings[m] = &pprof.Mapping{
			ID: uint64(len(b.out.Mapping) + 1), File: render.Escape(m.module), BuildID: m.BuildID,
			Start: m.Start, Limit: m.End, Offset: m.Offset, HasFunctions: true,
		}
		b.out.Mapping = append(b.out.Mapping, b.mappings[m])
	}
	return b.mappings[m]
}

// putProgramFirst is for pprof, which heads its reports with the first mapping.
func (b *pprofBuilder) putProgramFirst() {
	all := b.out.Mapping
	if i := slices.IndexFunc(all, func(m *pprof.Mapping) bool { return strings.HasPrefix(m.File, "/") && !strings.Contains(m.File, ".so") }); i > 0 {
		all[0], all[i] = all[i], all[0]
	}
}
