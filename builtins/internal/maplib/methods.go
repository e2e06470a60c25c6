package maplib

import (
	"context"
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/streamlib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

const mapExample = "m = maps.hash()\nm.update({1: 10, 2: 20})\n"

var mapClass = api.NewClass[*mapValue](api.Doc{
	Signature: "map",
	Text: "A BPF map. It reads like a dict, in order of key, and each read goes to the kernel. " +
		"A per-CPU value is a list indexed by CPU id; assign one value for all CPUs, or a list.",
	Example: mapExample + "print(m[1], 3 in m, len(m))",
})

func declareMethods() {
	attr := func(name, text string, get func(*bpfmap.Map) starlark.Value) {
		mapClass.Attr(api.Doc{Signature: name, Text: text, Example: mapExample + "print(m." + name + ")"},
			func(v *mapValue) (starlark.Value, error) { return get(v.m), nil })
	}
	attr("kind", "The kind of map, as bpftool names it.", func(m *bpfmap.Map) starlark.Value { return starlark.String(bpfmap.KindName(m.Type())) })
	attr("name", "The name that the map was given.", func(m *bpfmap.Map) starlark.Value { return starlark.String(m.Name()) })
	attr("max_entries", "The capacity.", func(m *bpfmap.Map) starlark.Value { return starlark.MakeUint(uint(m.MaxEntries())) })
	attr("key_type", "The type of the keys, or None until it is known.", func(m *bpfmap.Map) starlark.Value { return btflib.TypeOrNone(m.Key()) })
	attr("value_type", "The type of the values, or None until it is known.", func(m *bpfmap.Map) starlark.Value { return btflib.TypeOrNone(m.Value()) })
	mapClass.Attr(api.Doc{Signature: "id", Text: "The id by which the kernel and bpftool know the map.", Example: mapExample + "print(m.id)"},
		func(v *mapValue) (starlark.Value, error) {
			id, err := v.m.ID()
			return starlark.MakeUint(uint(id)), err
		})
	mapClass.Attr(api.Doc{
		Signature: "evicted",
		Text: "The keys that the kernel has evicted from an LRU map since the start; 0 for other kinds. " +
			"None once the map may have a writer other than the script and its compiled probes.",
		Example: "m = maps.lru_hash()\nm.update({key: 1 for key in range(20000)})\nprint(len(m) + m.evicted)",
	}, (*mapValue).evicted)

	lister := func(name, text string, withValues bool, list func(entrylist.List) []starlark.Value) {
		mapClass.Method(api.Doc{Signature: name + "()", Text: text, Example: mapExample + "print(m." + name + "())"},
			func(v *mapValue, call *api.Call) (starlark.Value, error) {
				if err := call.Unpack(); err != nil {
					return nil, err
				}
				decode := v.decode
				if !withValues {
					decode = nil
				}
				entries, err := v.read(call.Context(), decode)
				return starlark.NewList(list(entries)), err
			})
	}
	lister("keys", "The keys, in order.", false, entrylist.List.KeyList)
	lister("values", "The values, in order of key.", true, entrylist.List.ValueList)
	mapClass.Method(api.Doc{Signature: "items()", Text: "The (key, value) pairs, in order of key.", Example: mapExample + "print(m.items())"},
		func(v *mapValue, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			snapshot, err := v.snapshot(call.Context(), v.decode)
			if err != nil {
				return nil, err
			}
			return snapshot.items()
		})

	mapClass.Method(api.Doc{
		Signature: "totals()",
		Text:      "A dict of each key's sum over all CPUs, member by member for structs. Sums never overflow.",
		Example:   "m = maps.percpu_array(value = btf.u64)\nm[0] = 1\nprint(m.totals())",
	}, func(v *mapValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		entries, err := v.read(call.Context(), v.total)
		if err != nil {
			return nil, err
		}
		return entries.Dict()
	})
	mapClass.Method(api.Doc{
		Signature: "get(key, default=None)",
		Text:      "The value of `key`, or `default` if it is missing.",
		Example:   mapExample + "print(m.get(3, 0))",
	}, func(v *mapValue, call *api.Call) (starlark.Value, error) {
		var key, fallback starlark.Value
		if err := call.Unpack(&key, &fallback); err != nil {
			return nil, err
		}
		data, err := v.lookup(key, v.m.Lookup)
		if data == nil {
			return fallback, err
		}
		return v.decode(data)
	})
	mapClass.Method(api.Doc{
		Signature: "pop(key, default=...)",
		Text:      "Removes `key` and returns its value. A missing key gives `default`, and is an error without one.",
		Example:   mapExample + "print(m.pop(1), m.pop(1, None))",
	}, (*mapValue).pop)
	for name, change := range map[string]string{"fetch_add": "adds `amount` to", "fetch_or": "sets the bits of `amount` in"} {
		mapClass.Method(api.Doc{
			Signature: name + "(index, amount)",
			Text:      "In a probe, " + change + " a slot of an array of ints, and returns the value before, in one atomic step. The slot keeps the low bits.",
			Example:   "m = maps.array(value = btf.u32)\nprogram(lambda: print(m." + name + "(0, 4), m[0]), \"rawtracepoint\").run()",
		}, func(*mapValue, *api.Call) (starlark.Value, error) { return nil, api.ErrOnlyInProbes })
	}
	mapClass.Method(api.Doc{
		Signature: "update(entries)",
		Text:      "Sets each entry of a dict, a map or a list of pairs. Nothing is written unless all of them fit their types.",
		Example:   mapExample + "m.update([(3, 30)])",
	}, (*mapValue).update)
	mapClass.Method(api.Doc{
		Signature: "fill(slots, value)",
		Text: "Sets many slots of an array, and returns how many. `slots` is a string such as \"1,2,10-20\" (inclusive ranges), " +
			"\"all\", an int, a range, or a list of these. Nothing is written unless the array has every slot.",
		Example: "m = maps.array(value = btf.u8, max_entries = 100)\nprint(m.fill([\"1,10-19\", range(50, 100, 2)], 1))",
	}, (*mapValue).fill)
	mapClass.Method(api.Doc{
		Signature: "clear()",
		Text:      "Removes every entry, or zeroes every slot of an array.",
		Example:   mapExample + "m.clear()",
	}, func(v *mapValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, v.m.Clear(call.Context())
	})
	mapClass.Method(api.Doc{
		Signature: "pin(path)",
		Text: "Keeps the map after bpfsh ends, at a path in a BPF file system. Removing that file releases it. " +
			"A map of stacks pins their frames too, as `PATH_stacks`.",
		Example: mapExample + "def keep():\n    m.pin(\"/sys/fs/bpf/my_map\")",
	}, func(v *mapValue, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		call.Keep(v.m)
		if err := v.m.Pin(path); err != nil || !holdsStacks(v.m) {
			return nil, err
		}
		return nil, stacks.Of(call.State).Pin(path)
	})
	mapClass.Method(api.Doc{
		Signature: "stream(type=None, size=None)",
		Text: "Reads a ringbuf or a perf_event_array, such as an object's, as a stream. It takes the events from any other reader. " +
			"`.lost` has only what the kernel reports: nothing for a ring buffer, whose program must count its own failures.",
		Example: `print(maps.new("ringbuf", max_entries = 1 << 16).stream(btf.u64).read())`,
	}, (*mapValue).stream)
	mapClass.Method(api.Doc{
		Signature: "close()",
		Text:      "Releases the map now. Programs that use it keep it in the kernel.",
		Example:   mapExample + "m.close()",
	}, func(v *mapValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, call.Release(v.m)
	})
}

func (v *mapValue) evicted() (starlark.Value, error) {
	count, complete, err := v.m.Evicted(v.context())
	if err != nil || !complete {
		return starlark.None, err
	}
	v.m.NoteSeen(count)
	return starlark.MakeUint64(count), nil
}

func (v *mapValue) pop(call *api.Call) (starlark.Value, error) {
	var key, fallback starlark.Value
	if err := call.Unpack(&key, &fallback); err != nil {
		return nil, err
	}
	data, err := v.lookup(key, v.m.Take)
	switch {
	case err != nil:
		return nil, err
	case data != nil:
		return v.decode(data)
	case fallback == nil:
		return nil, fmt.Errorf("key %s is not in the map", key)
	}
	return fallback, nil
}

func (v *mapValue) update(call *api.Call) (starlark.Value, error) {
	var source starlark.Iterable
	if err := call.Unpack(&source); err != nil {
		return nil, err
	}
	return nil, v.write(call.Context(), source)
}

// write encodes every entry of source before it writes any.
func (v *mapValue) write(ctx context.Context, source starlark.Iterable) error {
	if v.m.Closed() {
		return bpfmap.ErrClosed
	}
	pairs, err := mapPairs(source)
	if err != nil {
		return err
	}
	raw, restore := make([][2][]byte, len(pairs)), v.Checkpoint()
	for i, pair := range pairs {
		if raw[i][0], raw[i][1], err = v.encodeEntry(pair[0], pair[1]); err != nil {
			return fmt.Errorf("for the key %s: %w", pair[0], errors.Join(err, restore()))
		}
	}
	for i, entry := range raw {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := v.put(pairs[i][0], entry[0], entry[1]); err != nil {
			return fmt.Errorf("after %d of %d entries: %w", i, len(raw), err)
		}
	}
	return nil
}

func mapPairs(source starlark.Iterable) ([]starlark.Tuple, error) {
	if mapping, ok := source.(starlark.IterableMapping); ok {
		return mapping.Items(), nil
	}
	var pairs []starlark.Tuple
	for element := range starlark.Elements(source) {
		pair, ok := element.(starlark.Indexable)
		if _, iterable := element.(starlark.Iterable); !ok || !iterable || pair.Len() != 2 {
			return nil, fmt.Errorf("element %d is %s, want a (key, value) pair", len(pairs), element)
		}
		pairs = append(pairs, starlark.Tuple{pair.Index(0), pair.Index(1)})
	}
	return pairs, nil
}

func (v *mapValue) stream(call *api.Call) (starlark.Value, error) {
	var record *btflib.Type
	var size unpack.Capacity
	if err := call.Unpack(&record, &size); err != nil {
		return nil, err
	}
	s, err := streamlib.StreamOver(call, v.m, v, record.BTF(), int(size))
	if err == nil {
		v.Hold(AnySlot, s)
	}
	return s, err
}
