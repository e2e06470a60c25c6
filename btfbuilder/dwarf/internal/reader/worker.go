package reader

import (
	"slices"
	"sync/atomic"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// job is one unit, or several that refer to each other, and what came of it.
// Names and shapes are the worker's until the tables are merged.
type job struct {
	units      []int
	neighbours []int // if not nil, the unit was put off to be read with these
	err        error

	done atomic.Bool

	worker     *worker
	firstShape uint32      // the first that was new to the worker
	tables     *tables     // until it is merged
	shapes     []shapeBits // all that it has
	functions  []object
	variables  []object
	tags       [][]annotation
}

// tables is a worker's, as they stood after a job. The worker only appends to
// them, so another may read this much while it goes on.
type tables struct {
	shapes  flat.Interner
	strings flat.Strings
}

// shapeBits is a non-empty part of a set of shapes.
type shapeBits struct {
	word uint32
	bits [2]uint32 // in halves, so that there is no padding
}

func (s shapeBits) mask() uint64 { return uint64(s.bits[1])<<32 | uint64(s.bits[0]) }

// worker reads jobs into tables of its own.
type worker struct {
	nestArrays bool

	in          *input
	info        objfile.Window
	windows     [objfile.SectionKinds]objfile.Window
	abbrevs     abbrevTable
	abbrevCache abbrevCache
	reread      int // bytes not yet charged to the budget

	// What lasts for the file.
	shapes        flat.Predictor
	strings       flat.Strings
	canonicalKeys [1 << canonicalBits]struct{ key, canonical uint32 }
	memos         []memo
	fillings      []uint32 // by hole
	omitted       omissions
	foreign       bool     // it has met something that needs legalise
	skipped       bool     // it has passed over a unit for its language
	endian        bool     // some base type of this job states its byte order
	global        []uint32 // by shape: its ID once merged; it belongs to the merger

	// What lasts for a job.
	job                      *job
	units                    []unit
	nodes, extras            []node
	derivedNodes, readyNodes []memo   // most pointers, qualifiers and typedefs, with their nodes as IDs
	prototypes               []uint32 // the nodes of most of them
	labels                   []uint32 // by node
	tagged                   []tagged
	firstExtra               int
	words                    []uint32
	isNode                   []uint64 // a bit for each position
	ranks                    []uint32 // the nodes before each word of isNode
	inJob, filled            []uint64 // a bit for each shape
	namesakes                map[flat.Tag]uint32
	scopedDeclarations       map[uint32]uint32 // names by position
	functionEntries          []uint32
	composites               []composite // unless GCC made them
	paddedArrays             []uint32    // positions, in order
	index                    uint32      // the index type of arrays, once made
	passings                 [127]struct {
		kind    uint32
		passing passing
	}

	// The state of the walk.
	thorough  bool // it skips no subtree
	frames    []frame
	top       *frame
	pending   []uint32 // the records of the frames
	bitfields []bitfield
	tags      []annotation
	memberEnd int // where an annotation of the last member would be

	// Scratch space.
	entry, child entry
	parameters   []parameter
	extents      []extent // by node
	placed       []placedMember
	joined       []byte
	unpacked     [4]byte
	touched      uint32 // keeps the compiler from dropping the loads that warm the cache
}

func (w *worker) reset(in *input) {
	w.in, w.abbrevs.key, w.omitted, w.foreign, w.skipped = in, abbrevKey{}, omissions{}, false, false
	w.info.Reset(nil)
	for i := range w.windows {
		w.windows[i].Reset(nil)
	}
	shapes := in.expectedShapes()
	w.shapes.Reset(shapes, 12*shapes)
	w.strings.Reset(shapes / 4)
	clear(w.canonicalKeys[:])
	w.resetMemos(shapes)
	w.global = append(slices.Grow(w.global[:0], shapes), 0)
	w.inJob, w.filled = append(w.inJob[:0], 0), append(w.filled[:0], 0)
	w.namesakes, w.scopedDeclarations = map[flat.Tag]uint32{}, map[uint32]uint32{}
}

// run reads a job. If mayDefer is set, a unit that refers to others is only
// given its neighbours. So is a shared one, which may be of other programs alone.
func (w *worker) run(j *job, mayDefer bool) {
	defer objfile.Catch(&j.err)
	w.load(j.units)
	if u := &w.units[0]; mayDefer && (u.abbrevs.linked || u.header.Shared()) {
		if neighbours := w.neighbours(u); len(neighbours) > 0 || u.header.Shared() {
			j.neighbours = neighbours
			return
		}
	}
	// A skipped unit that is linked with others may hold types of theirs.
	if !slices.ContainsFunc(w.units, func(u unit) bool { return !u.skipped && !u.partial }) && slices.ContainsFunc(w.units, func(u unit) bool { return u.skipped }) {
		w.skipped = true
		return
	}
	j.worker, j.firstShape = w, w.shapes.Last()+1
	// Inlined calls are skipped whole, but a compiler may define a type in one.
	if w.thorough = false; w.read(j) != nil {
		w.thorough = true
		j.err = w.read(j)
	}
}

func (w *worker) read(j *job) (err error) {
	defer objfile.Catch(&err)
	w.begin(j)
	imports := slices.ContainsFunc(w.units, func(u unit) bool { return u.partial })
	for i := range w.units {
		before := len(w.nodes)
		w.foreign = w.foreign || w.units[i].language != languageC
		w.walk(&w.units[i])
		w.units[i].hasTypes = len(w.nodes) > before || imports
	}
	j.functions = slices.Grow(j.functions, len(w.functionEntries))
	for _, pos := range w.functionEntries {
		w.function(pos)
	}
	w.rankNodes()
	w.dropMisdescribed()
	w.internNodes()
	for _, objects := range [][]object{j.functions, j.variables} {
		for i := range objects {
			objects[i].shape = w.labelOf(objects[i].shape, 0)
		}
	}
	w.finish(j)
	return nil
}

func (w *worker) begin(j *job) {
	w.job, j.functions, j.variables, j.tags = j, nil, nil, nil
	w.nodes, w.extras, w.words = w.nodes[:0], w.extras[:0], w.words[:0]
	w.pending, w.bitfields, w.tags = w.pending[:0], w.bitfields[:0], w.tags[:0]
	w.functionEntries, w.index, w.memberEnd = w.functionEntries[:0], 0, 0
	w.tagged, w.prototypes = w.tagged[:0], w.prototypes[:0]
	w.composites, w.paddedArrays, w.derivedNodes = w.composites[:0], w.paddedArrays[:0], w.derivedNodes[:0]
	words := len(w.units[len(w.units)-1].Data)/64 + 1
	w.isNode = slices.Grow(w.isNode[:0], words)[:words]
	clear(w.isNode)
	clear(w.inJob)
	clear(w.filled)
	clear(w.passings[:])
	if len(w.namesakes)+len(w.scopedDeclarations) > 0 {
		w.namesakes, w.scopedDeclarations = map[flat.Tag]uint32{}, map[uint32]uint32{}
	}
}

func (w *worker) finish(j *job) {
	j.tables = &tables{w.shapes.Interner, w.strings}
	n := 0
	for _, word := range w.inJob {
		if word != 0 {
			n++
		}
	}
	j.shapes = make([]shapeBits, 0, n)
	for i, word := range w.inJob {
		if word != 0 {
			j.shapes = append(j.shapes, shapeBits{uint32(i), [2]uint32{uint32(word), uint32(word >> 32)}})
		}
	}
}
