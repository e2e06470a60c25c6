"""Follows every call beneath some of the kernel's functions, through pointers and into modules.

The function graph tracer sends each return through one place, which has a watchpoint. Where it
cannot, kprobes go on all functions, which takes longer and slows other processes more.
"""

load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "is_another", "usage")

_MOST_NESTED = 64
_MOST_THREADS = 8192
_TRACER_MOST_NESTED = 50

# What the probes themselves run on, and what runs while RCU is not watching.
_LEFT_ALONE = tuple("""
    rcu_ bpf_ ftrace migrate_enable migrate_disable preempt_count_ rethook_ fprobe_ kprobe_multi_
    cpuidle_ default_idle arch_cpu_idle acpi_idle intel_idle acpi_safe_halt native_safe_halt
""".split())

def on_kernel_returns(tool, roots, probe, only = []):
    """Calls `probe(call)` as a chosen task returns from one of `roots`, or from a call beneath it.

    `roots` are names or patterns. A call has `.function`, which is an address, `.depth`, which is
    0 for the outermost root, `.start`, `.end`, and `.ret`, which is the raw register. With `only`,
    which are patterns, it follows just the roots and those functions, by kprobes.

    Returns a function for the end, which counts the calls that were too deep or lost their return.
    """
    if not kernel.has("kprobe"):
        attach("kprobe:" + roots[0], lambda: None)  # to say what is missing
    if not only and _tracer_is_known():
        return _by_graph_tracer(tool, roots, probe)
    if not only and "struct bpf_kprobe_multi_link" not in btf.kernel:
        eprintf("%s: this kernel cannot hook all its functions at once (CONFIG_FPROBE); ", argv[0])
        eprintf("name some with --only\n")
        exit(3)
    return _by_kprobes(tool, roots, probe, only or ["*"])

def _registers(ctx):
    """`ctx.regs` would be the parameter of that name, in functions that have one."""
    regs = bpf.buffer(btf.kernel["struct pt_regs"])
    bpf.probe_read_kernel(regs, btf.kernel["struct pt_regs"].size, ctx)
    return regs

def _address_of(function):
    """It is 0 for a pattern, or for a name that several functions share."""
    return catch(lambda: kernel.address(function))[0] or 0

def _hooks_of(patterns):
    """A dict, which has each once."""
    found = {pattern: kernel.hooks("kprobe:" + pattern) for pattern in patterns}
    for pattern, hooks in found.items():
        if not hooks:
            usage("%s matches no function that can be traced" % pattern)
    return {hook: None for hooks in found.values() for hook in hooks}

def _by_kprobes(tool, roots, probe, patterns):
    frame = btf.struct("frame", {"function": btf.u64, "start": btf.u64})
    calls = btf.struct("calls", {"depth": btf.u64, "frames": btf.array(frame, _MOST_NESTED)})
    under_way = tool.per_task(value = calls, max_entries = _MOST_THREADS)
    lost = maps.counter()

    def on_root(ctx):
        thread = task_key(current.task)
        depth = under_way[thread].depth
        under_way[thread].depth = depth + 1
        if depth < _MOST_NESTED:
            under_way[thread].frames[depth] = (bpf.get_func_ip(ctx), nsecs())

    def on_other(ctx):
        if task_key(current.task) in under_way and bpf.get_func_ip(ctx) not in root_addresses:
            on_root(ctx)

    def on_return(ctx):
        thread = task_key(current.task)
        open = under_way[thread].depth
        if not open:
            return
        end, function = nsecs(), bpf.get_func_ip(ctx)
        if open > _MOST_NESTED:
            under_way[thread].depth = open - 1
            lost.add()
            return

        # It is the innermost call, unless the kernel had no room to await the return of that.
        for depth in range(cast(open, btf.s64) - 1, -1, -1):
            call = under_way[thread].frames[depth]
            if call.function == function:
                if depth:
                    under_way[thread].depth = depth
                else:
                    under_way.pop(thread)
                if depth != open - 1:
                    lost.add(open - 1 - depth)
                regs = _registers(ctx)
                ret = regs.ax if hasattr(regs, "ax") else regs.regs[0]
                if tool.running.value:
                    probe(kernel_call(function, depth, call.start, end, ret))
                break

    root_hooks = _hooks_of(roots)
    root_addresses = maps.hash(key = btf.u64, value = btf.bool)  # a root may have a second name
    root_addresses.update({_address_of(root): True for root in roots})
    others = [
        hook
        for hook in _hooks_of(patterns)
        if hook not in root_hooks and not hook.partition(":")[2].lstrip("_").startswith(_LEFT_ALONE)
    ]
    everything = others + root_hooks.keys()
    links = [attach(others, on_other)] if others else []
    links += [
        attach([hook.replace("kprobe:", "kretprobe:") for hook in everything], on_return),
        tool.attach(root_hooks.keys(), on_root, is_another),
    ]

    def count_lost():
        for link in links:
            link.detach()
            link.missed  # which counts the functions that these probes call themselves
        return lost.total()

    return count_lost

def _by_graph_tracer(tool, roots, probe):
    """The tracer keeps each task's calls, with their times by the scheduler's clock."""
    lost, clock_offset = maps.counter(), maps.var(0)

    def on_task_stack(address):
        base = cast(current.task.stack, btf.u64)
        return address >= base and address < cast(bpf.task_pt_regs(current.task), btf.u64)

    def on_return(ctx):
        task, place = current.task, cast(ctx.regs.sp - 8, btf.u64)
        if on_task_stack(place) != on_task_stack(cast(_frame_at(task, 0).retp, btf.u64)):
            return  # an interrupt
        if task.curr_ret_depth + 1 >= _TRACER_MOST_NESTED:
            lost.add()
            return

        # The tracer has noted the time of the last call that led here, just above its top.
        position = _end_of_frames(task)
        end = _frame_at(task, position).calltime
        if not clock_offset.value:
            clock_offset.value = nsecs() - end | 1
        offset = clock_offset.value
        for depth in range(task.curr_ret_depth, -1, -1):
            position = _frame_before(task, position)
            call = _frame_at(task, position)
            if cast(call.retp, btf.u64) == place:
                start = call.calltime + offset
                probe(kernel_call(call.func, depth, start, end + offset, ctx.regs.ax))
                break

    roots = [kernel.symbol(_address_of(root)) or root for root in roots]  # ftrace knows one name
    kernel.divert_returns(roots, pid = tool.child.pid if tool.child else tool.options.pid)
    tool.attach("watchpoint:return_to_handler:8:x", on_return, is_another)
    return lost.total

def _tracer_is_known():
    """Later kernels keep a call's time elsewhere, and arm64 does not step over a breakpoint."""
    if not hasattr(names.syscall, "arch_prctl") or "struct ftrace_ret_stack" not in btf.kernel:
        return False
    return all([btf.kernel["struct ftrace_ret_stack"].has(name) for name in ("calltime", "retp")])

# A task's `ret_stack` was once an array of frames. Now it is words, with a size after each.
def _is_array_of_frames(task):
    return hasattr(task.ret_stack[0], "calltime")

def _end_of_frames(task):
    return cast(task.curr_ret_stack + (1 if _is_array_of_frames(task) else 0), btf.s64)

def _frame_before(task, position):
    size = 0 if _is_array_of_frames(task) else task.ret_stack[position - 1] & 0x3ff
    return position - 1 - size

def _frame_at(task, position):
    if _is_array_of_frames(task):
        return task.ret_stack[position]
    return as_struct(task.ret_stack + 8 * position, "ftrace_ret_stack")

def kernel_call(function = 0, depth = 0, start = 0, end = 0, ret = 0):
    """What `on_kernel_returns` gives to its probe."""
    return struct(
        function = cast(function, btf.u64),
        depth = cast(depth, btf.u32),
        start = cast(start, btf.u64),
        end = cast(end, btf.u64),
        ret = cast(ret, btf.u64),
    )

def function_namer():
    """Returns a function that names a call's `.function` in the script."""
    known = {}

    def name_of(address):
        if address not in known:
            known[address] = kernel.symbol(address) or hex(address)
        return known[address]

    return name_of
