"""Shows each signal that a process sends, and the result.

The target is as the sender gave it: a process, or 0 or less for a group of them; for tkill, a
thread.
"""

load("@bpfsh/syscalls.star", "argument", "on_call_return", "on_call_start")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(signal = (str, "show only this signal, such as TERM or 15"))

CALLS = ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"]
COLUMNS = {"pid": 7, "comm": -15, "signal": -9, "target": 7, "error": -7, "call": 0}
LAST_SIGNAL = 64

def parse_signal(text):
    if text.isdigit():
        number = int(text)
    else:
        number = getattr(names.signal, "SIG" + text.upper().removeprefix("SIG"), None)
    if number == None or number > LAST_SIGNAL:
        usage("--signal: there is no signal " + text)
    return number

wanted = None if tool.options.signal == None else parse_signal(tool.options.signal)

def describe(event):
    is_unknown = event.call == "pidfd_send_signal" and not event.target
    return {
        "signal": names.signal(event.signal) or str(event.signal),
        "target": None if is_unknown else event.target,
        "error": names.errno(event.ret),
    }

emit = tool.events(COLUMNS, describe)
by_pidfd = tool.per_task(value = btf.struct("sending", {"signal": btf.s32, "target": btf.s32}))

def signal_of(call):
    if call.name in ("tgkill", "rt_tgsigqueueinfo"):
        return cast(argument(call, 2), btf.s32)
    return cast(argument(call, 1), btf.s32)

def on_pidfd(call):
    by_pidfd[task_key(current.task)] = struct(signal = signal_of(call), target = 0)

# The process behind a pidfd shows only as the signal is queued.
def on_queue(ctx):
    thread = task_key(current.task)
    if ctx.sig and by_pidfd[thread].signal == ctx.sig:
        by_pidfd[thread].target = tool.pid_of(ctx.task)

def on_return(call):
    signal = signal_of(call)
    target = cast(argument(call, 0), btf.s32)
    if call.name == "pidfd_send_signal":
        target = by_pidfd.pop(task_key(current.task)).target
    if current.pid == os.pid:  # Go's runtime signals itself
        return
    if wanted == None or signal == wanted:
        emit(
            pid = current.pid,
            comm = current.comm,
            call = call.name,
            signal = signal,
            target = target,
            ret = call.ret,
        )

on_call_start(tool, ["pidfd_send_signal"], on_pidfd)
attach("rawtracepoint:signal_generate", on_queue)
on_call_return(tool, CALLS, on_return)
tool.run()
