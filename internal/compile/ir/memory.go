package ir

import (
	"fmt"
	"slices"
)

const (
	stackSize = 512
	// maxScratch is the most that a per-CPU map value may hold.
	maxScratch = 32 << 10
	// scratchHeader is the word that says whether a scratch slot is in use.
	scratchHeader = 8
	// loopFrame, at the top of the stack, hands a loop's body the scratch
	// pointer and the context.
	loopFrame = 16
)

// span is the part of the program, in instructions, that needs a buffer.
type span struct {
	buffer      *Buffer
	first, last int
}

// bufferSpans lists the buffers in order of first use. A buffer that a loop
// shares with the code around it lives through the whole loop.
func bufferSpans(main *function) []*span {
	var spans []*span
	byBuffer := map[*Buffer]*span{}
	pointsInto := map[Reg]*Buffer{}
	var loops [][2]int
	position := 0
	var sweep func(*function)
	sweep = func(f *function) {
		for _, in := range f.code {
			position++
			for _, arg := range in.args {
				buffer := arg.Buffer
				if buffer == nil {
					buffer = pointsInto[arg.Reg]
				}
				if buffer == nil {
					continue
				}
				if byBuffer[buffer] == nil {
					byBuffer[buffer] = &span{buffer: buffer, first: position}
					spans = append(spans, byBuffer[buffer])
				}
				byBuffer[buffer].last = position
				if in.op == opMove || in.op == opALU {
					pointsInto[in.dst] = buffer
				}
			}
			if in.body != nil {
				start := position
				sweep(in.body)
				loops = append(loops, [2]int{start, position})
			}
		}
	}
	sweep(main)
	for _, loop := range loops {
		for _, s := range spans {
			if s.first <= loop[1] && s.last > loop[0] && (s.first <= loop[0] || s.last > loop[1]) {
				s.first, s.last = min(s.first, loop[0]), max(s.last, loop[1])
			}
		}
	}
	slices.SortStableFunc(spans, func(a, b *span) int { return a.first - b.first })
	return spans
}

// arena packs buffers, sharing memory among those that are never live together.
type arena struct {
	start, limit, end int
	live              []tenant // by offset
}

type tenant struct {
	*span
	offset int
}

// place must be called in order of first use.
func (a *arena) place(s *span) (offset int, ok bool) {
	a.live = slices.DeleteFunc(a.live, func(t tenant) bool { return t.last < s.first })
	offset, i := a.start, 0
	for ; i < len(a.live) && a.live[i].offset < offset+s.buffer.size; i++ {
		offset = a.live[i].offset + a.live[i].buffer.size
	}
	if offset+s.buffer.size > a.limit {
		return 0, false
	}
	a.live = slices.Insert(a.live, i, tenant{s, offset})
	a.end = max(a.end, offset+s.buffer.size)
	return offset, true
}

// frame is the layout of one function.
type frame struct {
	assignment
	stackSpills   int // slot 0 ends this far below the frame pointer
	scratchSpills int // the offset of slot 0
}

// layout says where every value of a program lives.
type layout struct {
	frames      map[*function]frame
	buffers     map[*Buffer]home // n is an offset from the area's base register
	scratchSize int              // zero if the stack is enough
}

// allocate lays a program out on the stack alone if it can, and otherwise with
// scratch space.
func allocate(main *function) (*layout, error) {
	lives := map[*function]map[Reg]*lifetime{}
	main.walk(func(f *function) { lives[f] = lifetimes(f) })
	spans := bufferSpans(main)
	if len(lives) == 1 {
		if result := tryLayout(main, lives, spans, false); result != nil {
			return result, nil
		}
	}
	if result := tryLayout(main, lives, spans, true); result != nil {
		return result, nil
	}
	return nil, fmt.Errorf("this probe needs more than %d KiB for the values that it holds at once; read shorter strings, or fewer", maxScratch>>10)
}

func tryLayout(main *function, lives map[*function]map[Reg]*lifetime, spans []*span, useScratch bool) *layout {
	result := &layout{frames: map[*function]frame{}, buffers: map[*Buffer]home{}}
	hasLoops := len(lives) > 1
	var stack, scratch arena
	if useScratch {
		scratch = arena{start: scratchHeader, limit: maxScratch}
	}
	main.walk(func(f *function) {
		fr := frame{assignment: allocateRegisters(lives[f], useScratch), scratchSpills: scratch.start}
		if hasLoops {
			fr.stackSpills = loopFrame
		}
		scratch.start += 8 * fr.slots[inScratch]
		stack.start = max(stack.start, fr.stackSpills+8*fr.slots[onStack])
		result.frames[f] = fr
	})
	if stack.start > stackSize || scratch.start > maxScratch {
		return nil
	}
	if !hasLoops {
		stack.limit = stackSize
	}
	for _, s := range spans {
		if !s.buffer.offStack {
			if offset, ok := stack.place(s); ok {
				result.buffers[s.buffer] = home{onStack, -offset - s.buffer.size}
				continue
			}
		}
		offset, ok := scratch.place(s)
		if !ok {
			return nil
		}
		result.buffers[s.buffer] = home{inScratch, offset}
	}
	result.scratchSize = max(scratch.start, scratch.end)
	return result
}
