package ir

// sharedRegisters finds the registers that more than one function mentions.
func (b *Builder) sharedRegisters() map[Reg]bool {
	shared := map[Reg]bool{}
	home := make([]*function, b.lastReg+1)
	b.main.walk(func(f *function) {
		for i := range f.code {
			f.code[i].mentions(func(r Reg) {
				if home[r] != nil && home[r] != f {
					shared[r] = true
				}
				home[r] = f
			})
		}
	})
	return shared
}

// demote keeps the given registers in buffers, with a load before each use and
// a store after each assignment.
//
// This is how a loop's body reaches the variables around it. The stack would
// not do: older verifiers check a callback once, and would hard-wire the
// branches after it from what that one iteration left there.
func (b *Builder) demote(registers map[Reg]bool) {
	if len(registers) == 0 {
		return
	}
	homes := map[Reg]*Buffer{}
	home := func(r Reg) Operand {
		if homes[r] == nil {
			homes[r] = &Buffer{size: 8, offStack: true}
		}
		return Address(homes[r])
	}
	b.main.walk(func(f *function) {
		code := f.code
		f.code, b.current = nil, f
		for _, in := range code {
			b.At = in.at
			for i, arg := range in.args {
				if registers[arg.Reg] {
					in.args[i].Reg = b.Load(home(arg.Reg), 8).Reg
				}
			}
			if dst := in.dst; registers[dst] {
				b.Store(home(dst), 8, b.define(in))
			} else {
				b.add(in)
			}
		}
	})
}
