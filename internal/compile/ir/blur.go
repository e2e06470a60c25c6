package ir

import "slices"

// maxVariety is how many combinations of known values may reach one label.
const maxVariety = 64

// tooVaried picks the registers to hide from the verifier. It follows each
// combination of constants that the branches can leave behind, which doubles
// with every `if c: n += k`, and of ranges, which doubles with every value that
// is tested now and again later. It forgets a value that passes through a map.
func tooVaried(f *function, into map[Reg]bool) {
	lives := lifetimes(f)
	lastRead, lastTest := map[Reg]int{}, map[Reg]int{}
	for i := range f.code {
		f.code[i].reads(func(r Reg) {
			lastRead[r] = i
			if f.code[i].op == opBranch {
				lastTest[r] = i
			}
		})
	}
	variety := map[Reg]int{} // how many values or ranges the verifier may know a register as
	var varied []Reg
	vary := func(r Reg, ways int) {
		variety[r] = min(ways, maxVariety+1)
		if ways > 1 && !slices.Contains(varied, r) {
			varied = append(varied, r)
		}
	}
	for i, in := range f.code {
		switch {
		case in.op == opLabel:
			varied = slices.DeleteFunc(varied, func(r Reg) bool { return lastRead[r] < i })
			combinations := 1
			for _, r := range varied {
				combinations = min(combinations*variety[r], maxVariety+1)
			}
			if combinations > maxVariety {
				for _, r := range varied {
					into[r], variety[r] = true, 1
				}
				varied = nil
			}
		case (in.op == opMove || in.op == opALU) && !into[in.dst] && !lives[in.dst].typed:
			results := 1
			in.reads(func(r Reg) { results *= max(variety[r], 1) })
			vary(in.dst, variety[in.dst]+results)
		case in.op == opBranch:
			in.reads(func(r Reg) {
				if lastTest[r] > i && !into[r] && !lives[r].typed {
					vary(r, max(variety[r], 2))
				}
			})
		}
	}
}
