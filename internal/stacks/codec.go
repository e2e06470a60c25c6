package stacks

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/stacks/unwind"
)

// The first format of stacks, which pinned maps may have: a header, then frames padded with zeros.
const (
	inlineKernelType, inlineUserType = "bpfsh_kstack", "bpfsh_ustack"
	inlineFrames                     = 127
)

// Source says where stacks are read from.
type Source struct {
	// Since is a time before they were taken.
	Since images.Time
	// Distinct is for the keys of a plain map, which cannot be added up. A stack that
	// was postponed has a key of its own there, and must read as one.
	Distinct bool
}

// Codecs read and write stacks.
func Codecs(state *script.State, source Source) []codec.Custom {
	custom := func(typedef string, user bool, decode func(*Stack, []uint64, Source) bool) codec.Custom {
		inline := typedef == inlineKernelType || typedef == inlineUserType
		return codec.Custom{
			Typedef: typedef,
			Decode: func(data []byte) (starlark.Value, error) {
				s := &Stack{User: user, session: Of(state), raw: string(data), since: source.Since, readAt: images.Now()}
				words := make([]uint64, len(data)/8)
				for i := range words {
					words[i] = binary.NativeEndian.Uint64(data[8*i:])
				}
				if !decode(s, words, source) {
					return nil, fmt.Errorf("a stack of %d bytes is not one that bpfsh took", len(data))
				}
				s.Object = stackClass.Of(s)
				return s, nil
			},
			Encode: func(value starlark.Value, data []byte) error {
				s, ok := value.(*Stack)
				if !ok || s.User != user || len(data) != len(s.raw) {
					return fmt.Errorf("got %s, want a stack of the kind that the probe took", value.Type())
				}
				copy(data, s.raw)
				if !inline {
					return s.session.unwinder.Keep(binary.NativeEndian.Uint64(data), s.stored)
				}
				return nil
			},
		}
	}
	return []codec.Custom{
		custom(compile.KernelStackType, false, (*Stack).decodeID), custom(compile.UserStackType, true, (*Stack).decodeID),
		custom(inlineKernelType, false, (*Stack).decodeInline), custom(inlineUserType, true, (*Stack).decodeInline),
	}
}

func (s *Stack) decodeID(words []uint64, source Source) bool {
	if s.User && len(words) == 3 {
		s.pid, s.image = int(words[1]), images.Time(words[2])
	} else if s.User || len(words) != 1 {
		return false
	}
	s.stored = s.session.unwinder.Stack(words[0])
	if s.stored != nil && s.stored.ID != words[0] && !source.Distinct {
		s.raw = string(binary.NativeEndian.AppendUint64(nil, s.stored.ID)) + s.raw[8:]
	}
	return true
}

func (s *Stack) decodeInline(words []uint64, _ Source) bool {
	header := len(words) - inlineFrames
	if s.User && header == 2 {
		s.pid, s.image = int(words[0]), images.Time(words[1])
	} else if s.User || header != 0 && header != 1 { // the word is a time
		return false
	}
	for _, word := range words[header:] {
		if word != 0 {
			s.inline = append(s.inline, unwind.Frame(word))
		}
	}
	return true
}

// In reports whether values of a type hold the ids of stacks.
func In(t btf.Type) bool {
	if t == nil {
		return false
	}
	for part := range typegraph.Reachable(t) {
		if name := part.TypeName(); name == compile.KernelStackType || name == compile.UserStackType {
			return true
		}
	}
	return false
}

// HasOtherKeys reports whether an aggregation may hold a key under several encodings,
// because a stack in it was postponed.
func HasOtherKeys(key starlark.Value) bool {
	switch key := key.(type) {
	case *Stack:
		return key.User && key.session.unwinder.HasTickets(key.stored)
	case starlark.Tuple:
		return slices.ContainsFunc(key, HasOtherKeys)
	case *codec.Record:
		return slices.ContainsFunc(key.AttrNames(), func(name string) bool {
			member, _ := key.Attr(name)
			return HasOtherKeys(member)
		})
	}
	return false
}
