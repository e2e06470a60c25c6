"""System calls by name, from 64-bit and 32-bit programs alike.

The kernel's tracepoints for single calls skip a 32-bit program's, so these use the two that all
calls share.
"""

load("@bpfsh/tool.star", "probe_name")

_X86 = hasattr(names.syscall, "arch_prctl")
_X86_REGISTERS = ["di", "si", "dx", "r10", "r8", "r9"]
_I386_REGISTERS = ["bx", "cx", "dx", "si", "di", "bp"]
_LOW_HALF = 0xffffffff

# An id is a call's number with one of these added, if it is not a native call.
_X32, _COMPAT = 1 << 30, 1 << 32

# x32 has the native numbers, but for these.
_X32_CALLS = dict(enumerate("""
    rt_sigaction rt_sigreturn ioctl readv writev recvfrom sendmsg recvmsg execve ptrace
    rt_sigpending rt_sigtimedwait rt_sigqueueinfo sigaltstack timer_create mq_notify kexec_load
    waitid set_robust_list get_robust_list vmsplice move_pages preadv pwritev rt_tgsigqueueinfo
    recvmmsg sendmmsg process_vm_readv process_vm_writev setsockopt getsockopt io_setup io_submit
    execveat preadv2 pwritev2
""".split(), 512))
_X32_NUMBERS = {name: number for number, name in _X32_CALLS.items()}

# What the first argument of i386's socketcall stands for.
_SOCKET_CALLS = dict(enumerate("""
    socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom
    shutdown setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg
""".split(), 1))

def call_id(regs):
    """In a probe, an int for the system call that the current task makes with these registers."""
    return _number(regs) | (_COMPAT if _is_32_bit() else 0)

def numbered_call(number):
    """The same, from the number that a tracepoint gives."""
    return number & _LOW_HALF | (_COMPAT if _is_32_bit() else 0)

def call_name(id):
    """In the script, the name of what `call_id` gave, or else its number as text."""
    number = id & _LOW_HALF
    if id & _COMPAT:
        name = names.syscall32(number)
    elif _X86 and number & _X32:
        name = _X32_CALLS.get(number - _X32) or names.syscall(number - _X32)
    else:
        name = names.syscall(number)
    signed = number - (1 << 32) if number >= 1 << 31 else number
    return name or str(signed)

def call_ids(calls):
    """In the script, a dict from each id that these names have to its name."""
    ids = {}
    for name in calls:
        if hasattr(names.syscall, name):
            ids[getattr(names.syscall, name)] = name
        if hasattr(names.syscall32, name):
            ids[getattr(names.syscall32, name) | _COMPAT] = name
        if hasattr(names.syscall, name) and _X86:
            number = _X32_NUMBERS.get(name, getattr(names.syscall, name))
            ids[number | _X32] = name
    return ids

def on_call_start(tool, calls, probe):
    """Calls `probe(call)` as a chosen task enters one of these calls. `call.name` says which."""
    _on_calls(tool, "rawtracepoint:sys_enter", calls, probe, lambda ctx: 0)

def on_call_return(tool, calls, probe):
    """The same as the call returns `call.ret`, even if seccomp refused it.

    By then the kernel has paged in what the arguments point to.
    """
    _on_calls(tool, "rawtracepoint:sys_exit", calls, probe, call_result)

def argument(call, index):
    """In a probe, one of a call's arguments, as an unsigned word."""
    if call.socketcall:
        return cast(cast(_register(call.regs, 1), btf.pointer(btf.u32))[index], btf.u64)
    return _register(call.regs, index)

def all_arguments(regs, is_32_bit):
    """In a probe, a call's six registers. It costs less than six calls of `argument`."""
    copy = bpf.buffer(btf.kernel["struct pt_regs"])
    bpf.probe_read_kernel(copy, btf.kernel["struct pt_regs"].size, regs)
    return tuple([_register(copy, index, lambda: is_32_bit) for index in range(6)])

def pointer_at(address, index):
    """In a probe, an element of an array of pointers that the current system call was given."""
    if _is_32_bit():
        return cast(cast(address, btf.pointer(btf.u32))[index], btf.u64)
    return cast(address, btf.pointer(btf.u64))[index]

def call_result(ctx):
    """In a probe on sys_exit, the result.

    A call that seccomp answers with SIGSYS has none, and gives -ENOSYS.
    """
    task = current.task
    signalled = task.pending.signal.sig[0] >> (names.signal.SIGSYS - 1) & 1

    # Seccomp puts back what the result's register held at the start.
    if signalled:
        at_start = ctx.regs.orig_ax if _X86 else ctx.regs.orig_x0
        if (ctx.ret ^ at_start) & _LOW_HALF == 0:
            return -names.errno.ENOSYS
    return ctx.ret

def _on_calls(tool, hook, calls, probe, result):
    wanted = call_ids(calls)
    packed = {number: name for number, name in _SOCKET_CALLS.items() if name in calls}
    socketcall = call_ids(["socketcall"]) if packed else {}

    def dispatch(ctx):
        id = call_id(ctx.regs)
        if id in wanted:
            name = wanted[id]
        elif socketcall and id in socketcall and _register(ctx.regs, 0) in packed:
            name = packed[_register(ctx.regs, 0)]
        else:
            return
        probe(struct(
            name = name,
            regs = ctx.regs,
            socketcall = bool(socketcall) and id in socketcall,
            ret = result(ctx),
        ))

    # This runs for every system call, so most must end at the first test.
    numbers = [id & _LOW_HALF for id in wanted | socketcall]
    tool.attach(hook, dispatch, lambda ctx: _number(ctx.regs) in numbers, probe_name(probe))

def _number(regs):
    return (regs.orig_ax if _X86 else regs.syscallno) & _LOW_HALF

def _is_32_bit():
    """x86 marks the call with TS_COMPAT, and arm64 the task with TIF_32BIT."""
    info = current.task.thread_info
    return bool(info.status & 2 if _X86 else info.flags & 1 << 22)

def _register(regs, index, is_32_bit = _is_32_bit):
    if _X86:
        word = regs[_I386_REGISTERS[index]] if is_32_bit() else regs[_X86_REGISTERS[index]]
    else:
        word = regs.regs[index] if index else regs.orig_x0  # the result takes the first
    return cast(word & _LOW_HALF if is_32_bit() else word, btf.u64)
