"""Tells a system call that the kernel restarts after a signal from a new call.

An interrupted call returns a code of the kernel's own. If a handler runs, that code and the
handler's flags decide between a restart after the handler and EINTR. Without a handler, the call
always starts again.
"""

load("@bpfsh/task.star", "task_key")

_SIG_IGN = 1
_SA_RESTART = 0x10000000
_CODES = [
    -names.errno.ERESTARTSYS,
    -names.errno.ERESTARTNOINTR,
    -names.errno.ERESTARTNOHAND,
    -names.errno.ERESTART_RESTARTBLOCK,
]
_MOST_NESTED = 4  # handlers in one thread, each with a call that waits for it to return

def follow_restarts(tool, on_failure):
    """Returns `.entered`, `.interrupted` and `.left_handler`, for a tool's probes to call.

    A probe calls `on_failure(id)` for a call that ends in EINTR.
    """
    stopped = btf.struct("stopped", {"id": btf.s64, "code": btf.s64, "sp": btf.u64, "ip": btf.u64})
    due = tool.per_task(value = stopped)  # starts again, unless a handler comes first
    behind_handlers = [
        tool.per_task(value = stopped, max_entries = 8192)
        for _ in range(_MOST_NESTED)
    ]

    def interrupted(id, regs, ret):
        """As a call returns: whether its outcome is still open."""
        if ret in _CODES:
            due[task_key(current.task)] = struct(id = id, code = ret, sp = regs.sp, ip = _ip(regs))
        return ret in _CODES

    def entered(id):
        """As a call starts: the id of the call that it stands for, and whether that is new."""
        call = due.pop(task_key(current.task))
        return (call.id, False) if call.code else (id, True)

    def left_handler(regs):
        """As sigreturn returns. For a restart it goes back one instruction, of 2 or 4 bytes."""
        for waiting in behind_handlers:
            call = waiting[task_key(current.task)]
            if call.code and call.sp == regs.sp and call.ip in (_ip(regs) + 2, _ip(regs) + 4):
                due[task_key(current.task)] = waiting.pop(task_key(current.task))
                return

    def on_signal(ctx):
        if cast(ctx.ka.sa.sa_handler, btf.u64) <= _SIG_IGN:
            return
        call = due.pop(task_key(current.task))
        asked = call.code == -names.errno.ERESTARTSYS and bool(ctx.ka.sa.sa_flags & _SA_RESTART)
        if asked or call.code == -names.errno.ERESTARTNOINTR:
            keep_waiting(call)
        elif call.code:
            on_failure(call.id)

    # A handler that leaves by longjmp abandons its call, whose place a later one may take.
    def keep_waiting(call):
        for waiting in behind_handlers[:-1]:
            if waiting[task_key(current.task)].sp in (0, call.sp):
                waiting[task_key(current.task)] = call
                return
        behind_handlers[-1][task_key(current.task)] = call

    tool.attach("rawtracepoint:signal_deliver", on_signal)
    return struct(interrupted = interrupted, entered = entered, left_handler = left_handler)

def _ip(regs):
    return regs.ip if hasattr(regs, "ip") else regs.pc
