"""What the unwinder knows of x86-64 and arm64. Registers go by their numbers in DWARF."""

ADDRESS_MASK = (1 << 48) - 1

def add(address, offset):
    """Adds to an address, and strips the tag or signature that arm64 may keep in its top bits."""
    return (address + offset) & ADDRESS_MASK

X86_REGISTERS = "ax dx cx bx si di bp sp r8 r9 r10 r11 r12 r13 r14 r15 ip".split()
X86_SIGCONTEXT = "r8 r9 r10 r11 r12 r13 r14 r15 di si bp bx dx ax cx sp ip".split()

# Where a signal's frame has each register, from the stack pointer of its trampoline.
SIGNAL_OFFSETS = (
    [312 + 8 * n for n in range(33)] if ARM64 else
    [40 + 8 * X86_SIGCONTEXT.index(name) for name in X86_REGISTERS]
)

def copy_user_registers(into):
    """Fills in the registers that the task had as it entered the kernel."""
    saved = bpf.buffer(btf.kernel["struct pt_regs"])
    size = btf.kernel["struct pt_regs"].size
    bpf.probe_read_kernel(saved, size, bpf.task_pt_regs(current.task))
    if ARM64:
        for n in range(31):
            into.registers[n] = saved.regs[n]
        into.registers[SP] = saved.sp
        into.registers[PC] = saved.pc
    else:
        for n, name in enumerate(X86_REGISTERS):
            into.registers[n] = saved[name]
        into.is_32_bit = saved.cs & 0xffff == 0x23

def is_call(code):
    """Tells whether 8 bytes of code end in a call."""
    if ARM64:
        last = code >> 32
        return last >> 26 == 0x25 or last & 0xfefff000 == 0xd63f0000  # bl or blr

    def before_end(n):
        return code >> 8 * (8 - n) & 0xffff

    for length in (2, 3, 4, 6, 7):
        if before_end(length) & 0x38ff == 0x10ff:  # through a register or memory
            return True
    return before_end(5) & 0xff == 0xe8

def is_signal_return(code):
    """Tells whether 8 bytes of code start the system call that ends a signal handler."""
    return code == (0xd4000001d2801168 if ARM64 else 0x0f0000000fc0c748)

def is_outside_frame(code):
    """Tells whether 8 bytes of code start a function, return from it, or have a uprobe."""
    first = code & 0xffffffff
    if ARM64:
        return first & 0xffc07fff == 0xa9807bfd or first in (0xd65f03c0, 0xd42000a0)
    return first & 0xff in (0x55, 0xc3, 0xcc) or first == 0xfa1e0ff3
