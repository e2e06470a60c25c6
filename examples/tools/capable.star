"""Shows each check of a capability, and whether it was granted.

Checks that the kernel makes only to adapt, and does not audit, are left out, except on a kernel
without kprobes.
"""

load("@bpfsh/tool.star", "setup")

tool = setup(
    failed = (False, "show only the denials"),
    all = (False, "also show the checks that are not audited"),
)

CAP_OPT_NOAUDIT = 2

def describe(event):
    return {
        "capability": names.capability(event.cap) or str(event.cap),
        "result": "denied" if event.ret else "granted",
    }

emit = tool.events({"pid": 7, "uid": 5, "comm": -15, "capability": -22, "result": 0}, describe)

def on_check(ctx):
    is_audited = not getattr(ctx, "opts", 0) & CAP_OPT_NOAUDIT
    if (ctx.ret or not tool.options.failed) and (is_audited or tool.options.all):
        cap, ret = ctx.cap, ctx.ret
        emit(pid = current.pid, uid = current.uid, comm = current.comm, cap = cap, ret = ret)

# Kprobes are better, as the tracepoint sees neither the audit flag nor security modules' verdicts.
TRACEPOINT = "tracepoint:capability:cap_capable"
use_kprobe = kernel.has("kprobe") or not kernel.has(TRACEPOINT)
tool.attach("kretprobe:security_capable" if use_kprobe else TRACEPOINT, on_check)
tool.run()
