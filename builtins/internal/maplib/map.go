package maplib

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// mapValue is a BPF map in a script.
type mapValue struct {
	api.Object
	state        *script.State
	m            *bpfmap.Map
	madeAt       images.Time  // 0 for a map that was opened
	keys, values *codec.Codec // planned on first use; keys stays nil for a kind without any
	// holds are the values that the kernel reaches through this map, by slot.
	holds  map[string][]any
	shared bool // others may use the map when the script no longer does
}

var (
	_ starlark.IterableMapping = (*mapValue)(nil)
	_ starlark.HasSetKey       = (*mapValue)(nil)
	_ starlark.Sequence        = (*mapValue)(nil)
	_ starlark.Container       = (*mapValue)(nil)
)

// New has the session own m while anything refers to the value.
func New(state *script.State, m *bpfmap.Map) *mapValue {
	v := &mapValue{state: state, m: m}
	v.Object = mapClass.Of(v)
	script.OwnWhileHeld(state, m, v)
	return v
}

// Kernel returns the *bpfmap.Map, for the compiler.
func (v *mapValue) Kernel() any { return v.m }

// Handle makes the map an operand of assembly.
func (v *mapValue) Handle() (*ebpf.Map, error) { return v.m.Lend() }

// Type says that the map is closed, since len has no other way to.
func (v *mapValue) Type() string {
	if v.m.Closed() {
		return "closed map"
	}
	return v.Object.Type()
}

func (v *mapValue) context() context.Context { return script.Context(v.state.Running()) }

// lookup returns the bytes that key has, or nil.
func (v *mapValue) lookup(key starlark.Value, fetch func([]byte) ([]byte, error)) ([]byte, error) {
	if ready, err := v.plan(); !ready {
		return nil, err
	}
	if slot, isInt := key.(starlark.Int); isInt && v.m.Indexed() && v.checkSlot(slot) != nil {
		return nil, nil //nolint:nilerr // a slot that the array lacks is missing
	}
	raw, err := entrylist.EncodeKey(v.keys, key)
	if err != nil {
		return nil, err
	}
	return v.fetchSum(key, raw, fetch)
}

func (v *mapValue) checkSlot(slot starlark.Int) error {
	if n, fits := slot.Uint64(); !fits || n >= uint64(v.m.MaxEntries()) {
		return fmt.Errorf("slot %s is out of range: the array's slots are 0 to %d", slot, v.m.MaxEntries()-1)
	}
	return nil
}

func (v *mapValue) Get(key starlark.Value) (starlark.Value, bool, error) {
	data, err := v.lookup(key, v.m.Lookup)
	if slot, isInt := key.(starlark.Int); data == nil && err == nil && isInt && v.m.Indexed() {
		err = v.checkSlot(slot)
	}
	if data == nil {
		return nil, false, err
	}
	value, err := v.decode(data)
	return value, err == nil, err
}

func (v *mapValue) Has(key starlark.Value) (bool, error) {
	data, err := v.lookup(key, v.m.Lookup)
	return data != nil, err
}

func (v *mapValue) SetKey(key, value starlark.Value) error {
	restore := v.Checkpoint()
	rawKey, rawValue, err := v.encodeEntry(key, value)
	if err != nil {
		return errors.Join(err, restore())
	}
	if err = v.put(key, rawKey, rawValue); err == nil {
		v.releaseReplaced(rawKey)
	}
	return err
}

// Len is negative, which len reports as an error, if the map is closed.
func (v *mapValue) Len() int {
	n, err := v.count(v.context())
	if errors.Is(err, bpfmap.ErrClosed) {
		return -1
	}
	api.FailOperator(v.state, err)
	return n
}

var errStopScan = errors.New("stop")

func (v *mapValue) Truth() starlark.Bool {
	if kind := v.m.Type(); kind == ebpf.Queue || kind == ebpf.Stack {
		next, err := v.m.Lookup(nil)
		api.FailOperator(v.state, err)
		return next != nil
	}
	return v.m.Each(v.context(), func(_, _ []byte) error { return errStopScan }) != nil
}

func (v *mapValue) Iterate() starlark.Iterator {
	entries, err := v.read(v.context(), nil)
	api.FailOperator(v.state, err)
	return starlark.Tuple(entries.KeyList()).Iterate()
}

func (v *mapValue) Items() []starlark.Tuple {
	entries, err := v.read(v.context(), v.decode)
	api.FailOperator(v.state, err)
	return entries.Tuples()
}

// read returns every entry in order of key. With a nil decode the values are None.
func (v *mapValue) read(ctx context.Context, decode func([]byte) (starlark.Value, error)) (entrylist.List, error) {
	snapshot, err := v.snapshot(ctx, decode)
	if err != nil {
		return nil, err
	}
	return snapshot.entries()
}

// Plain returns the entries as a dict.
func (v *mapValue) Plain() (starlark.Value, error) {
	entries, err := v.read(v.context(), v.decode)
	if err != nil {
		return nil, err
	}
	return entries.Dict()
}

func (v *mapValue) String() string {
	const mostShown = 20
	title := bpfmap.KindName(v.m.Type())
	if v.m.Name() != "" {
		title += " " + starlark.String(v.m.Name()).String()
	}
	if v.m.Closed() {
		return "<closed " + title + ">"
	}
	if v.m.Defined() {
		title += render.EscapeName(fmt.Sprintf(" of %s to %s", btfbuilder.Name(v.m.Key()), btfbuilder.Name(v.m.Value())))
	}
	entries, total, err := v.first(mostShown)
	if err != nil {
		return "<" + title + ">"
	}
	var shown []string
	for _, entry := range entries {
		shown = append(shown, entry.Key.String()+": "+entry.Value.String())
	}
	if total > len(entries) {
		shown = append(shown, fmt.Sprintf("... %d more in .items()", total-len(entries)))
	}
	return "<" + title + " {" + strings.Join(shown, ", ") + "}>"
}

// first returns the first n entries, and how many there are in all.
func (v *mapValue) first(n int) (entries entrylist.List, total int, err error) {
	if !v.m.Dense() || !v.m.Defined() {
		entries, err = v.read(v.context(), v.decode)
		return entries[:min(n, len(entries))], len(entries), err
	}
	total = int(v.m.MaxEntries())
	for slot := range min(n, total) {
		entry := entrylist.Entry{Key: starlark.MakeInt(slot)}
		if entry.Value, _, err = v.Get(entry.Key); err != nil {
			return nil, 0, err
		}
		entries = append(entries, entry)
	}
	return entries, total, nil
}

func (v *mapValue) Checkpoint() func() error {
	keys, values, restore := v.keys, v.values, v.m.Checkpoint()
	return func() error {
		v.keys, v.values = keys, values
		return restore()
	}
}
