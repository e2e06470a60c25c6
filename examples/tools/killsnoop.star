"""Shows each signal that a process sends, and the result.

The target is as the sender gave it: a process, or 0 or less for a group of them; for tkill, a thread.
"""

load("@bpfsh/syscalls.star", "argument", "on_call_return", "on_call_start")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(signal = (str, "show only this signal, such as TERM or 15"))

wanted = tool.options.signal
if wanted != None:
    wanted = int(wanted) if wanted.isdigit() else getattr(names.signal, "SIG" + wanted.upper().removeprefix("SIG"), None)
    if wanted == None or wanted > 64:
        usage("--signal: there is no signal " + tool.options.signal)

def describe(event):
    return {
        "signal": names.signal(event.signal) or str(event.signal),
        "target": None if event.call == "pidfd_send_signal" and not event.target else event.target,
        "error": names.errno(event.ret),
    }

emit = tool.events({"pid": 7, "comm": -15, "signal": -9, "target": 7, "error": -7, "call": 0}, describe)

by_pidfd = tool.per_task(value = btf.struct("sending", {"signal": btf.s32, "target": btf.s32}))

def signal_of(call):
    return cast(argument(call, 2) if call.name in ("tgkill", "rt_tgsigqueueinfo") else argument(call, 1), btf.s32)

def on_pidfd(call):
    by_pidfd[task_key(current.task)] = struct(signal = signal_of(call), target = 0)

# Whom a pidfd stands for shows only as the signal is queued.
def on_queue(ctx):
    if ctx.sig and by_pidfd[task_key(current.task)].signal == ctx.sig:
        by_pidfd[task_key(current.task)].target = tool.pid_of(ctx.task)

def on_return(call):
    signal, target = signal_of(call), cast(argument(call, 0), btf.s32)
    if call.name == "pidfd_send_signal":
        target = by_pidfd.pop(task_key(current.task)).target
    if current.pid != os.pid and (wanted == None or signal == wanted):  # Go's runtime signals itself
        emit(pid = current.pid, comm = current.comm, call = call.name, signal = signal, target = target, ret = call.ret)

on_call_start(tool, ["pidfd_send_signal"], on_pidfd)
attach("rawtracepoint:signal_generate", on_queue)
on_call_return(tool, ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"], on_return)
tool.run()
