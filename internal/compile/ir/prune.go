package ir

import "slices"

// optimise folds and prunes f until nothing changes.
func optimise(f *function) {
	for changed := true; changed; {
		before := len(f.code)
		changed = fold(f)
		threadJumps(f)
		removeUnreachable(f)
		removeUnused(f)
		changed = changed || len(f.code) < before
	}
}

// threadJumps shortens jumps to jumps, and removes jumps over nothing and
// branches over a jump.
func threadJumps(f *function) {
	same := map[*Label]*Label{}
	slices.Reverse(f.code)
	reversed := f.code[:0]
	for _, in := range f.code {
		var next, afterNext instruction
		next.op, afterNext.op = opReturn, opReturn
		if n := len(reversed); n > 1 {
			next, afterNext = reversed[n-1], reversed[n-2]
		}
		if target, ok := same[in.label]; ok {
			in.label = target
		}
		switch {
		case in.op == opLabel && (next.op == opLabel || next.op == opJump):
			same[in.label] = next.label
			continue
		case (in.op == opJump || in.op == opBranch) && (next.op == opLabel || next.op == opJump) && next.label == in.label:
			continue
		case in.op == opBranch && next.op == opJump && afterNext.op == opLabel && afterNext.label == in.label:
			if cond, ok := opposite[in.cond]; ok {
				in.cond, in.label = cond, next.label
				reversed = reversed[:len(reversed)-1]
			}
		}
		reversed = append(reversed, in)
	}
	slices.Reverse(reversed)
	f.code = reversed
}

// removeUnreachable removes code that nothing reaches, which the verifier
// refuses, and labels that nothing jumps to.
func removeUnreachable(f *function) {
	targets := map[*Label]bool{}
	reachable := true
	f.code = slices.DeleteFunc(f.code, func(in instruction) bool {
		if in.op == opLabel {
			reachable = reachable || targets[in.label]
			return !targets[in.label]
		}
		if !reachable {
			return true
		}
		targets[in.label] = true
		reachable = !in.ends()
		return false
	})
}

// removeUnused removes computations whose results nothing reads.
func removeUnused(f *function) {
	read := map[Reg]bool{}
	first := len(f.code)
	for _, in := range slices.Backward(f.code) {
		if !read[in.dst] {
			if in.pure() {
				continue
			}
			in.dst = 0
		}
		in.reads(func(r Reg) { read[r] = true })
		first--
		f.code[first] = in
	}
	f.code = f.code[first:]
}

// removeUnreadBuffers removes the stores to buffers that nothing reads.
func removeUnreadBuffers(main *function) {
	read := map[*Buffer]bool{nil: true}
	main.walk(func(f *function) {
		for _, in := range f.code {
			for i, arg := range in.args {
				if in.op != opStore || i != 0 {
					read[arg.Buffer] = true
				}
			}
		}
	})
	main.walk(func(f *function) {
		f.code = slices.DeleteFunc(f.code, func(in instruction) bool { return in.op == opStore && !read[in.args[0].Buffer] })
	})
}

// removeUnusedFills removes the code that fills a buffer which nothing after it uses.
func removeUnusedFills(f *function, used map[*Buffer]bool) {
	first := len(f.code)
	for _, in := range slices.Backward(f.code) {
		if !used[in.fills] {
			continue
		}
		if in.body != nil {
			removeUnusedFills(in.body, used)
		}
		for _, arg := range in.args {
			used[arg.Buffer] = true
		}
		first--
		f.code[first] = in
	}
	f.code = f.code[first:]
}
