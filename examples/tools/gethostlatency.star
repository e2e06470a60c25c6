"""Shows each host name that a program looks up, and how long that took.

It sees the C library's resolver, whether DNS, /etc/hosts or a cache answers. A program with a
resolver of its own, as most in Go have, is not seen.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(min_us = (0, "show only what took this long"))

COLUMNS = {"pid": 7, "comm": -15, "call": -16, "us": 9, "error": -12, "host": 0}
ERRORS = dict(enumerate("""
    BADFLAGS NONAME AGAIN FAIL NODATA FAMILY SOCKTYPE SERVICE ADDRFAMILY MEMORY SYSTEM OVERFLOW
""".split(), 1))

def describe(event):
    if event.call == "getaddrinfo" and event.failure:
        return {"error": "EAI_" + ERRORS.get(-event.failure, str(event.failure))}
    return {"error": "failed" if event.failure else None}

emit = tool.events(COLUMNS, describe)
inside = tool.per_task(value = btf.bool)  # the other functions call those that end in _r

def report(ctx, call, failure):
    us = micros(ctx.elapsed)
    if us >= tool.options.min_us:
        host = str(ctx.arg0) if ctx.arg0 else ""
        emit(
            pid = current.pid,
            comm = current.comm,
            call = call,
            us = us,
            host = host,
            failure = cast(failure, btf.s32),
        )

def follow_outer(call, failure_of):
    def on_entry(ctx):
        inside[task_key(current.task)] = True

    def on_return(ctx):
        inside.pop(task_key(current.task))
        report(ctx, call, failure_of(ctx))

    tool.attach("uretprobe:libc:" + call, on_return)
    tool.attach("uprobe:libc:" + call, on_entry)

def follow_inner(call, result_argument):
    def on_return(ctx):
        if task_key(current.task) not in inside:
            found = cast(ctx[result_argument], btf.pointer(btf.u32))[0]
            report(ctx, call, not found)

    tool.attach("uretprobe:libc:" + call, on_return)

# The longest name goes first, as it sets the width of the event's field.
follow_inner("gethostbyname2_r", "arg5")
follow_inner("gethostbyname_r", "arg4")
follow_outer("gethostbyname2", lambda ctx: not ctx.ret)
follow_outer("gethostbyname", lambda ctx: not ctx.ret)
follow_outer("getaddrinfo", lambda ctx: ctx.ret)
tool.run()
