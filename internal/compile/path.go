package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
)

const (
	defaultPath = 1024
	// longestName is that of one directory entry. Only FUSE allows more than 255.
	longestName = 1024
	// cutMark starts a path of which only the end would fit.
	cutMark = "..."
)

func builtinPath(t *typer, in invocation) value {
	x, limit := in.args[0], defaultPath
	if in.args[1] != nil {
		limit = t.ints.size(in.args[1], "the limit given to kernel.path", maxString)
	}
	if pointer, ok := x.(*scalar); ok && pointer.pointee != nil {
		x = pointer.target(t)
	}
	kind := ""
	if o, ok := x.(*object); ok {
		kind = btf.UnderlyingType(o.typ).TypeName()
	}
	if kind == "file" {
		x = t.follow(x, "f_path")
	} else if kind != "path" {
		t.refuse("kernel.path takes a struct file or a struct path, or a pointer to one, not %s", in.args[0].describe())
	}
	t.onlyHere("kernel.path", "it follows the layouts and addresses of this kernel's file systems")
	layout, err := t.kernel.Paths()
	t.check(err)
	path := newBlob(blobShape{text, limit})
	t.spend(limit / 64)
	t.emit(&pathOp{Into: path, Mount: t.follow(x, "mnt").(*scalar), Dentry: t.follow(x, "dentry").(*scalar), layout: layout})
	return path
}

// pathOp spells the path of a dentry in a mount, as kmem.Reader.Path does for the script.
// The kernel's own helper for that is allowed on few hooks.
type pathOp struct {
	Into          *blob
	Mount, Dentry *scalar
	layout        *kmem.Paths
}

// pathWriter writes a path from its end backwards, as the walk from a file to the root finds it.
type pathWriter struct {
	*generator
	*kmem.Paths
	buffer ir.Operand
	// start is a word that says where in the buffer the text starts. It lies in scratch
	// space, where the verifier does not tell its values apart.
	start                  ir.Operand
	done, tooLong, badRead ir.Label
}

// pathEnd is where the NUL lies in the buffer.
const pathEnd = len(cutMark) + maxString

func (op *pathOp) generate(g *generator) {
	memory := newBuffer(8 + wholeWords(pathEnd+longestName+1))
	w := &pathWriter{generator: g, Paths: op.layout, start: memory, buffer: memory.Plus(8)}
	limit := op.Into.length
	var finished ir.Label
	g.zero(op.Into.address, wholeWords(limit+1))
	g.Store(w.start, 8, ir.Imm(int64(pathEnd)))
	g.Store(w.buffer.Plus(int64(pathEnd)), 1, ir.Imm(0))
	mount, dentry := g.number(op.Mount), g.number(op.Dentry)
	g.Branch(dentry, asm.JEq, ir.Imm(0), &finished) // the read of a bad file has been counted
	w.write(mount, dentry)

	g.Place(&w.tooLong)
	g.increment(g.counter(fmt.Sprintf("a path was longer than %d bytes, and lost its start", maxString)))
	w.put(w.claim(ir.Imm(int64(len(cutMark)))), cutMark)

	g.Place(&w.done)
	g.expect(g.Load(w.start, 8), asm.JGE, ir.Imm(int64(pathEnd-limit)),
		fmt.Sprintf("a path was truncated to %d bytes; its limit= may be up to %d", limit, maxString))
	g.Call(asm.FnProbeReadKernelStr, op.Into.address, ir.Imm(int64(limit+1)), w.at(g.Load(w.start, 8)))
	g.Jump(&finished)

	g.Place(&w.badRead)
	g.increment(g.counter(`a path could not be read, and gave ""`))
	g.Place(&finished)
}

// write ends at one of the three labels.
func (w *pathWriter) write(mount, dentry ir.Operand) {
	var inTree, madeUp, linked ir.Label
	parent, operations := w.read(dentry, w.Dentry.Parent), w.read(dentry, w.Dentry.Operations)
	w.Branch(operations, asm.JEq, ir.Imm(0), &inTree)
	w.Branch(w.read(operations, w.NameMaker), asm.JEq, ir.Imm(0), &inTree)
	w.Branch(parent, asm.JNE, dentry, &madeUp)
	w.Branch(w.read(mount, w.Mount.Root), asm.JEq, dentry, &inTree)
	w.Place(&madeUp)
	w.madeName(dentry)

	w.Place(&inTree)
	w.Branch(parent, asm.JEq, dentry, &linked)
	w.Branch(w.read(dentry, w.Dentry.Hashed), asm.JNE, ir.Imm(0), &linked)
	w.text(kmem.Deleted)
	w.Place(&linked)
	w.climb(mount, dentry)
}

// climb writes the name of each directory up to the root.
func (w *pathWriter) climb(firstMount, firstDentry ir.Operand) {
	var atRoot ir.Label
	mount, dentry, empty := w.NewReg(), w.NewReg(), w.Load(w.start, 8)
	w.Set(mount, firstMount)
	w.Set(dentry, firstDentry)
	w.Loop(ir.Imm(2*maxString), func(ir.Operand) {
		w.Unless(mount, asm.JNE, ir.Imm(int64(w.RootMount)), func() { w.Branch(dentry, asm.JEq, ir.Imm(int64(w.RootDentry)), &atRoot) })
		w.either(dentry, asm.JEq, w.read(mount, w.Mount.Root), func() {
			above := w.op(asm.Sub, w.read(mount, w.Mount.Parent), w.Mount.Start)
			w.Branch(above, asm.JEq, mount, &atRoot)
			w.Set(dentry, w.read(mount, w.Mount.Point))
			w.Set(mount, above)
		}, func() {
			parent := w.read(dentry, w.Dentry.Parent)
			w.Branch(parent, asm.JEq, dentry, &atRoot)
			w.name(dentry)
			w.text("/")
			w.Set(dentry, parent)
		})
	})
	w.Jump(&w.tooLong)
	w.Place(&atRoot)
	w.Unless(w.Load(w.start, 8), asm.JNE, empty, func() { w.text("/") })
	w.Jump(&w.done)
}

// madeName writes the name of a socket, a pipe or another file that is in no tree.
func (w *pathWriter) madeName(dentry ir.Operand) {
	magic := w.read(dentry, w.Dentry.Superblock, w.Magic)
	on := func(filesystem int64, write func()) {
		w.Unless(magic, asm.JNE, ir.Imm(filesystem), func() {
			write()
			w.Jump(&w.done)
		})
	}
	on(kmem.Processes, func() { w.text("anon_inode:[pidfd]") })
	on(kmem.Anonymous, func() {
		w.name(dentry)
		w.text("anon_inode:")
	})
	var numbered ir.Label
	for _, filesystem := range []int64{kmem.Sockets, kmem.Pipes, kmem.Namespaces} {
		w.Branch(magic, asm.JEq, ir.Imm(filesystem), &numbered)
	}
	w.text(kmem.Deleted)
	w.name(dentry)
	w.text("/")
	w.Jump(&w.done)

	w.Place(&numbered)
	w.text("]")
	w.decimal(w.read(dentry, w.Dentry.Inode, w.InodeNumber))
	w.text(":[")
	on(kmem.Sockets, func() { w.text("socket") })
	on(kmem.Pipes, func() { w.text("pipe") })
	const longestKind = 32
	kind := w.read(dentry, w.Dentry.Inode, w.InodePrivate, w.NamespaceOperations, w.NamespaceName)
	withNUL := w.Call(asm.FnProbeReadKernelStr, newBuffer(longestKind), ir.Imm(longestKind), kind)
	w.Branch(withNUL, asm.JSLE, ir.Imm(0), &w.badRead)
	w.bytes(kind, w.op(asm.Sub, withNUL, 1))
	w.Jump(&w.done)
}

// read reads the word at each offset from the one before.
func (w *pathWriter) read(word ir.Operand, offsets ...int64) ir.Operand {
	for _, offset := range offsets {
		word = w.readSized(word, offset, 8)
	}
	return word
}

func (w *pathWriter) readSized(address ir.Operand, offset int64, size int) ir.Operand {
	word := newBuffer(8)
	w.Branch(w.Call(asm.FnProbeReadKernel, word, ir.Imm(int64(size)), w.op(asm.Add, address, offset)), asm.JSLT, ir.Imm(0), &w.badRead)
	return w.Load(word, size)
}

func (w *pathWriter) at(index ir.Operand) ir.Operand {
	return w.Element(w.buffer, w.Clamp(index, pathEnd), 1)
}

// claim moves the start back by n bytes, and returns their address.
func (w *pathWriter) claim(n ir.Operand) ir.Operand {
	start := w.ALU(asm.Sub, w.Load(w.start, 8), n)
	w.Store(w.start, 8, start)
	return w.at(start)
}

// room is claim for bytes that may not fit.
func (w *pathWriter) room(n ir.Operand) ir.Operand {
	w.Branch(w.op(asm.Add, n, int64(len(cutMark))), asm.JGT, w.Load(w.start, 8), &w.tooLong)
	return w.claim(n)
}

func (w *pathWriter) put(address ir.Operand, text string) {
	for i := range len(text) {
		w.Store(address.Plus(int64(i)), 1, ir.Imm(int64(text[i])))
	}
}

func (w *pathWriter) text(text string) { w.put(w.room(ir.Imm(int64(len(text)))), text) }

func (w *pathWriter) bytes(source, n ir.Operand) {
	w.Branch(n, asm.JGT, ir.Imm(longestName), &w.tooLong)
	status := w.Call(asm.FnProbeReadKernel, w.room(n), w.Clamp(n, longestName), source)
	w.Branch(status, asm.JSLT, ir.Imm(0), &w.badRead)
}

func (w *pathWriter) name(dentry ir.Operand) {
	w.bytes(w.read(dentry, w.Dentry.Name), w.readSized(dentry, w.Dentry.NameLength, 4))
}

func (w *pathWriter) decimal(n ir.Operand) {
	const mostDigits = 20
	var written ir.Label
	rest := w.NewReg()
	w.Set(rest, n)
	w.Loop(ir.Imm(mostDigits), func(ir.Operand) {
		w.Store(w.room(ir.Imm(1)), 1, w.op(asm.Add, w.op(asm.Mod, rest, 10), '0'))
		w.Set(rest, w.op(asm.Div, rest, 10))
		w.Branch(rest, asm.JEq, ir.Imm(0), &written)
	})
	w.Place(&written)
}
