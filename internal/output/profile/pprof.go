package profile

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"slices"

	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

// The format is written by hand, because pprof's own package compiles regular
// expressions at the start of every program that links it.

// message is an encoded protocol buffer.
type message []byte

func (m message) number(field int, n uint64) message {
	return binary.AppendUvarint(binary.AppendUvarint(m, uint64(field<<3)), n)
}

func (m message) bytes(field int, data []byte) message {
	return append(binary.AppendUvarint(binary.AppendUvarint(m, uint64(field<<3|2)), uint64(len(data))), data...)
}

// numbers is a message whose fields, from 1 on, are all numbers.
func numbers(values ...uint64) (m message) {
	for i, value := range values {
		m = m.number(i+1, value)
	}
	return m
}

// Fields of profile.proto.
const (
	profileSampleType = 1
	profileSample     = 2
	profileMapping    = 3
	profileLocation   = 4
	profileFunction   = 5
	profileString     = 6
	profileComment    = 13
	sampleLocations   = 1
	sampleValue       = 2
	locationLine      = 4
)

type location struct {
	name, module string
	address      uint64
}

type pprofWriter struct {
	out                          message
	strings, functions, mappings map[string]uint64
	locations                    map[location]uint64
}

// intern numbers keys from 1, and calls define for each new one.
func intern[K comparable](ids map[K]uint64, key K, define func(id uint64)) uint64 {
	if ids[key] == 0 {
		ids[key] = uint64(len(ids) + 1)
		define(ids[key])
	}
	return ids[key]
}

func (w *pprofWriter) text(s string) uint64 {
	return intern(w.strings, s, func(uint64) { w.out = w.out.bytes(profileString, []byte(s)) }) - 1
}

func (w *pprofWriter) add(field int, m message) { w.out = w.out.bytes(field, m) }

func (w *pprofWriter) location(l location) uint64 {
	return intern(w.locations, l, func(id uint64) {
		// With no system name, pprof shows the name as it is.
		function := intern(w.functions, l.name, func(id uint64) { w.add(profileFunction, numbers(id, w.text(l.name))) })
		mapping := intern(w.mappings, l.module, func(id uint64) {
			const hasFunctions = 1 // so that pprof does not look for the file
			w.add(profileMapping, numbers(id, 0, 0, 0, w.text(l.module), 0, hasFunctions))
		})
		w.add(profileLocation, numbers(id, mapping, l.address).bytes(locationLine, numbers(function)))
	})
}

func moduleOf(frame symbolize.Frame) string {
	if frame.Kernel && frame.Module == "" {
		return "[kernel]"
	}
	return render.Escape(frame.Module)
}

// Pprof is the profile in pprof's compressed format. Labels become the outermost frames.
func (p *Profile) Pprof() []byte {
	w := &pprofWriter{strings: map[string]uint64{}, functions: map[string]uint64{}, mappings: map[string]uint64{}, locations: map[location]uint64{}}
	w.text("")
	kind, unit := render.Escape(p.Unit), "count"
	switch p.Unit {
	case "ns", "us", "ms", "s":
		kind, unit = "time", map[string]string{"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds"}[p.Unit]
	case "bytes":
		kind, unit = "space", p.Unit
	}
	w.add(profileSampleType, numbers(w.text(kind), w.text(unit)))
	for _, sample := range p.Samples {
		var ids []byte
		for i, name := range slices.Backward(sample.Names()) {
			l := location{name: name}
			if i -= len(sample.Labels); i >= 0 && i < len(sample.Frames) {
				l.module, l.address = moduleOf(sample.Frames[i]), sample.Frames[i].Address
			}
			ids = binary.AppendUvarint(ids, w.location(l))
		}
		w.add(profileSample, message{}.bytes(sampleLocations, ids).number(sampleValue, uint64(sample.Weight)))
	}
	for _, note := range p.Notes {
		index := w.text(note)
		w.out = w.out.number(profileComment, index)
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(w.out) // a Buffer cannot fail
	_ = writer.Close()
	return compressed.Bytes()
}
