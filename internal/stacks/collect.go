package stacks

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/aggmap"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
)

// A Holder is a resource around an aggregation or a stream, which may hold the ids of stacks.
type Holder interface{ Held() any }

var _ script.Consumer = (*Session)(nil)

// errCannotSee is of ids that cannot be read without taking them.
var errCannotSee = errors.New("stacks are queued")

// Deliver forgets the stacks that no map holds any more, so that a long session does not grow.
func (s *Session) Deliver(thread *starlark.Thread) error {
	s.releaseGoneFiles()
	if !s.unwinder.Crowded() {
		return nil
	}
	return s.unwinder.Collect(func(mark func(id uint64)) (complete bool) {
		reads := map[*stream.Stream]uint64{}
		defer func() { s.reads = reads }()
		complete = true
		for _, resource := range s.state.Resources() {
			var held any = resource
			if holder, ok := resource.(Holder); ok {
				held = holder.Held()
			}
			// The store keeps what is recent, so only a stream that nobody reads is a danger.
			if queue, ok := held.(*stream.Stream); ok && In(queue.Record()) && !queue.Empty() {
				reads[queue] = queue.Reads()
				complete = complete && reads[queue] != s.reads[queue]
			}
			complete = markHeld(script.Context(thread), held, mark) == nil && complete
		}
		return complete
	})
}

// markHeld takes every word for an id. Ids are too sparse for that to keep much.
func markHeld(ctx context.Context, held any, mark func(id uint64)) error {
	scan := func(key, value []byte) error {
		for _, data := range [][]byte{key, value} {
			for ; len(data) >= 8; data = data[8:] {
				mark(binary.NativeEndian.Uint64(data))
			}
		}
		return nil
	}
	switch held := held.(type) {
	case *bpfmap.Global:
		return markHeld(ctx, held.Map, mark)
	case *bpfmap.Map:
		if !In(held.Key()) && !In(held.Value()) {
			return nil
		}
		if held.Type() == ebpf.Queue || held.Type() == ebpf.Stack {
			return errCannotSee
		}
		return held.Each(ctx, scan)
	case *aggmap.Aggregation:
		if !In(held.Key()) {
			return nil
		}
		entries, err := held.Entries(ctx)
		for _, entry := range entries {
			_ = scan(entry.Key, nil) // it cannot fail
		}
		return err
	}
	return nil
}

// Unhurried implements script.Unhurried.
func (s *Session) Unhurried() bool { return true }
