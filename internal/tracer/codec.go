package tracer

import (
	"encoding/binary"
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// Codec plans the codec of t, with the typedefs that only probes make, for
// values that are yet to be written.
func Codec(state *script.State, t btf.Type) (*codec.Codec, error) {
	return CodecSince(state, t, images.Now())
}

// CodecSince is Codec for values that may be as old as since. The frames of
// a stack are named by the code that was at their addresses from then on.
func CodecSince(state *script.State, t btf.Type, since images.Time) (*codec.Codec, error) {
	return codecFrom(state, t, stacks.Source{Since: since})
}

// KeyCodecSince is CodecSince for the keys of a plain map, where different bytes must stay different keys.
func KeyCodecSince(state *script.State, t btf.Type, since images.Time) (*codec.Codec, error) {
	return codecFrom(state, t, stacks.Source{Since: since, Distinct: true})
}

func codecFrom(state *script.State, t btf.Type, source stacks.Source) (*codec.Codec, error) {
	sizedBytes := codec.Custom{Typedef: compile.SizedBytesType, Decode: decodeSizedBytes, Encode: encodeSizedBytes}
	return codec.For(t, append(stacks.Codecs(state, source), sizedBytes)...)
}

func decodeSizedBytes(data []byte) (starlark.Value, error) {
	if len(data) < 8 || binary.NativeEndian.Uint64(data) > uint64(len(data)-8) {
		return nil, fmt.Errorf("a %s has a length beyond its end", compile.SizedBytesType)
	}
	return starlark.Bytes(data[8:][:binary.NativeEndian.Uint64(data)]), nil
}

func encodeSizedBytes(value starlark.Value, data []byte) error {
	b, ok := value.(starlark.Bytes)
	if !ok || len(b) > len(data)-8 {
		return fmt.Errorf("got %s, want at most %d bytes", value.Type(), len(data)-8)
	}
	binary.NativeEndian.PutUint64(data, uint64(len(b)))
	copy(data[8:], b)
	return nil
}
