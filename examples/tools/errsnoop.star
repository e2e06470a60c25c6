"""Shows where in the kernel the error of each failed system call came from.

  bpfsh tool errsnoop -- mount -t tmpfs -o size=lots none /mnt
  bpfsh tool errsnoop --calls bpf --errors EINVAL --pid 1234

It follows the error inwards, from each function to the last one that it called which returned the
same. The innermost is the origin. Calls that failed inside the origin, with other errors, follow.
"""

load("@bpfsh/kernel_calls.star", "function_namer", "kernel_call", "on_kernel_returns")
load("@bpfsh/syscalls.star", "call_id", "call_ids", "call_name", "call_result")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "is_another", "setup", "usage")

tool = setup(
    calls = ([], "show only the system calls with these names"),
    errors = ([], "show only these errors, such as EINVAL"),
    only = ([], "follow only the kernel functions that match these patterns, which costs less"),
)
options = tool.options

for name in options.calls:
    if not call_ids([name]):
        usage("--calls: there is no system call named " + name)
for name in options.errors:
    if not hasattr(names.errno, name.upper()):
        usage("--errors: there is no error named " + name)

CALLS = call_ids(options.calls).keys()
ERRORS = [-getattr(names.errno, name.upper()) for name in options.errors]
NO_CALL = 0xffffffff  # what a return from a signal handler leaves in place of its number
MOST_KEPT = 10000  # of the failures inside one system call

events = maps.stream(size = 16 << 20)
has_failures = tool.per_task(value = btf.bool)
failures = {}  # by thread, in the order of their returns
name_of = function_namer()
print_line = tool.lines({"pid": 7, "comm": -15, "call": -16, "error": -12, "origin": 0})

def is_error(number):
    return number < 0 and number >= -4095

def send(call, is_system_call, id = 0):
    events.emit(
        thread = task_key(current.task),
        pid = current.pid,
        tid = current.tid,
        comm = current.comm,
        call = call,
        is_system_call = is_system_call,
        id = cast(id, btf.u64),
    )

def on_function_return(call):
    """Only the script knows each function's type, so this sends whatever may be an error."""
    if is_error(cast(call.ret, btf.s32)):
        has_failures[task_key(current.task)] = True
        send(call, False)

def on_system_call_return(ctx):
    id, ret = call_id(ctx.regs), call_result(ctx)
    wanted = is_error(ret) and id & NO_CALL != NO_CALL
    wanted = wanted and (not CALLS or id in CALLS) and (not ERRORS or ret in ERRORS)
    if has_failures.pop(task_key(current.task)) or wanted:
        send(kernel_call(end = nsecs(), ret = ret if wanted else 0), True, id)

result_sizes = {}

def result_size(function):
    """The bytes in a function's result, or None if it is unknown."""
    if function not in result_sizes:
        declared = "func " + name_of(function).partition(".")[0]
        result_sizes[function] = None
        if declared in btf.kernel:
            result_sizes[function] = btf.kernel[declared].returns.size or 0
    return result_sizes[function]

def error_of(call):
    size, wide = result_size(call.function), cast(call.ret, btf.s64)
    if size == 8:
        return wide if is_error(wide) else 0
    return cast(call.ret, btf.s32) if size in (4, None) else 0

def failed_inside(parent, calls):
    return [
        call
        for call in calls
        if call.depth == parent.depth + 1 and call.start >= parent.start and call.end <= parent.end
    ]

def path_of(error, calls):
    """The calls that handed the error outwards, from the outermost in."""
    path, candidates = [], [call for call in calls if call.depth == 0]
    for _ in calls:
        same = [call for call in candidates if error_of(call) == error]
        if not same:
            break
        path.append(same[-1])
        candidates = failed_inside(path[-1], calls)
    return path, candidates if path else []

def show(event, calls):
    error = cast(event.call.ret, btf.s64)
    path, inside = path_of(error, [call for call in calls if error_of(call)])
    row = {
        "pid": event.pid,
        "tid": event.tid,
        "comm": event.comm,
        "call": call_name(event.id),
        "error": names.errno(error) or str(-error),
        "origin": name_of(path[-1].function) if path else None,
        "path": [name_of(call.function) for call in path],
        "inside": [
            {"function": name_of(call.function), "error": names.errno(error_of(call))}
            for call in inside
        ],
    }
    print_line(row, event.call.end)
    if not options.json:
        for depth, name in enumerate(row["path"]):
            printf("    %s%s\n", "  " * depth, name)
        for each in row["inside"]:
            printf("    %s(%s: %s)\n", "  " * len(path), each["function"], each["error"])

def on_event(event):
    if not event.is_system_call:
        calls = failures.setdefault(event.thread, [])
        calls.append(event.call)
        if len(calls) > 2 * MOST_KEPT:
            failures[event.thread] = calls[MOST_KEPT:]
    elif event.call.ret:
        show(event, failures.pop(event.thread, []))
    else:
        failures.pop(event.thread, None)

def report(tick):
    for event in events.read():
        on_event(event)
    if tick.last and (count_lost() or events.lost):
        warn("%d calls were not followed and %d events were lost, " % (count_lost(), events.lost) +
             "so an origin may be missing, or too far out")

def entry_points():
    """Patterns for the functions with which the chosen calls begin, or else all calls."""
    functions = [hook.removeprefix("kprobe:") for hook in kernel.hooks("kprobe:__*_sys_*")]
    named = all([any([name in each for each in functions]) for name in options.calls])
    parts = options.calls if options.calls and named else [""]
    return [
        prefix + "*" + part + "*" if part else prefix + "*"
        for prefix in ["__x64_sys_", "__ia32_", "__arm64_", "__do_sys_"]
        for part in parts
        if any([each.startswith(prefix) and part in each[len(prefix):] for each in functions])
    ] or ["__x64_sys_*"]  # without kprobes, which is reported next

count_lost = on_kernel_returns(tool, entry_points(), on_function_return, options.only)
tool.attach("rawtracepoint:sys_exit", on_system_call_return, is_another)
if not options.interval:
    events.on(on_event)
tool.run(report)
