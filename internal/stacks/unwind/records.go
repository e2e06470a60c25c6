package unwind

import (
	"reflect"
	"regexp"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
)

// These records are shared with the Starlark, which spells FirstSP as first_sp.

// piece is part of a stack: frames from the outermost in, and then zeros.
type piece struct {
	Callers uint64 // the id of the piece further out, or 0
	Frames  [pieceFrames]Frame
}

const pieceFrames = 8

// identity is one version of a file, in the kernel's own terms.
type identity struct{ Device, Inode, Generation, Size, Modified uint64 }

// table names the B-tree of a file's rows. A file without rows has a height of 0.
type table struct {
	File, Height uint16
	IsPython     bool
	_            uint8
}

type nodeKey struct{ File, Level, Index uint32 }

// node is part of a table. Level 0 is the root, and only the last level has rules.
type node struct {
	Offsets [nodeRows]uint32
	Rules   [nodeRows]uint16
}

const nodeRows = 128

// code is an executable mapping. An address less Base is an offset in its file.
type code struct {
	Start, End, Base uint64
	Table            table
	_                uint16
}

// start is what a walk starts from, and what a postponed one is kept as.
type start struct {
	Registers             [33]uint64
	FirstSP               uint64 // the stack pointer that the program began with
	Missing               identity
	Time                  uint64
	FirstBlock, LastBlock uint64
	PID                   uint32
	Depth                 uint32
	Python                pythonTally
	HasReturned, Is32Bit  bool
	IsSaved               bool // all its blocks are
}

// walk is the unwinder's working memory.
type walk struct {
	Start               start
	Registers           [33]uint64
	Code                code
	Python              code // the mapping of an interpreter that has a frame
	UretprobeTrampoline uint64
	Count               uint32
	// Interrupted says that the present frame made no call, so all its registers are known.
	Interrupted, Guessed, SPUnknown bool
	Frames                          [MostFrames + 1]Frame
	StackPointers                   [MostFrames]uint64
}

type blockKey struct{ Ticket, Number uint64 }

// block is part of the memory of a postponed stack.
type block struct{ Words [blockSize / 8]uint64 }

const blockSize = 1024

// uretprobesBlock is the number of the block that has a postponed stack's pending uretprobes.
const uretprobesBlock = 1 << 48

// request has the arguments and results of the programs that the script runs.
type request struct {
	Ticket, Address, NoCode, Stack uint64
	File                           identity
	Mappings, Reason               uint32
}

type (
	imageKey   struct{ Process, Started, Execs uint64 }
	cachedRule struct{ Word uint64 }
)

func typeOf[T any]() btf.Type { return describe(reflect.TypeFor[T]()) }

func describe(t reflect.Type) btf.Type {
	switch t.Kind() {
	case reflect.Bool:
		return btfbuilder.Bool
	case reflect.Int32:
		return btfbuilder.S32
	case reflect.Array:
		return btfbuilder.Array(describe(t.Elem()), uint32(t.Len()))
	case reflect.Struct:
		described := &btf.Struct{Name: "unwind_" + strings.ToLower(t.Name()), Size: uint32(t.Size())}
		wordStart := regexp.MustCompile(`([a-z])([A-Z0-9])|([A-Z0-9])([A-Z][a-z])`)
		for field := range t.Fields() {
			if field.IsExported() {
				name := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}${3}_${2}${4}"))
				described.Members = append(described.Members, btf.Member{Name: name, Type: describe(field.Type), Offset: btf.Bits(8 * field.Offset)})
			}
		}
		return described
	}
	return map[uintptr]btf.Type{1: btfbuilder.U8, 2: btfbuilder.U16, 4: btfbuilder.U32, 8: btfbuilder.U64}[t.Size()]
}

// bytesOf is the memory of a record.
func bytesOf[T any](record *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(record)), unsafe.Sizeof(*record))
}
