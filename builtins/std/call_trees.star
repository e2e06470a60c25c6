"""Builds the tree of the calls beneath a function of the kernel or of a program.

A call has `.name`, `.start`, `.end` and `.calls`. Its end is None if its return was not seen.
"""

load("@bpfsh/kernel_calls.star", "function_namer", "on_kernel_returns")
load("@bpfsh/task.star", "task_key")

_BUFFER = 32 << 20
_INTERRUPTS = (
    "^(irq_(enter|exit)_rcu|__sysvec_.*|__common_interrupt|do_interrupt_handler|gic_handle_irq)$"
)

def _call(name, start, end, calls):
    return struct(name = name, start = start, end = end, calls = calls)

def _thread_of(event):
    return struct(pid = event.pid, tid = event.tid, comm = event.comm)

def _emit(stream, **fields):
    stream.emit(pid = current.pid, tid = current.tid, comm = current.comm, **fields)

def kernel_trees(tool, roots, only, most_depth, has_room, on_tree):
    """Calls `on_tree(thread, call)` as the outermost of these functions returns.

    A call is kept only if `has_room()`. Returns a function to call at the end, which hands over
    the unfinished trees and gives the number of lost calls.
    """
    returns = maps.stream(size = _BUFFER)
    name_of = function_namer()
    waiting = {}  # by thread: its last event, and (depth, call) for those whose caller goes on

    def on_return(call):
        if call.depth <= most_depth:
            _emit(returns, thread = task_key(current.task), call = call)

    def adopt(returned, depth, since):
        """Takes the calls made at a depth. Those further in get stand-ins for their callers."""
        taken = []
        for _ in range(len(returned)):
            if returned[-1][0] < depth or returned[-1][1].start < since:
                break
            if returned[-1][0] == depth:
                taken.append(returned.pop()[1])
            else:
                inner = adopt(returned, depth + 1, since)
                taken.append(_call("?", inner[0].start, None, inner))
            if not returned:
                break
        return taken[::-1]

    def on_event(event):
        raw, name = event.call, name_of(event.call.function)
        _, returned = waiting.setdefault(event.thread, (event, []))
        call = _call(name, raw.start, raw.end, adopt(returned, raw.depth + 1, raw.start))
        if raw.depth == 0:
            flush(event.thread)
            on_tree(_thread_of(event), call)
        elif not re.search(_INTERRUPTS, name) and (call.calls or has_room()):
            returned.append((raw.depth, call))

    def flush(thread):
        event, returned = waiting.pop(thread)
        for call in adopt(returned, 0, 0):
            on_tree(_thread_of(event), call)

    def finish():
        lost = returns.lost + count_lost()
        returns.close()
        for thread in waiting.keys():
            flush(thread)
        return lost

    count_lost = on_kernel_returns(tool, roots, on_return, only)
    returns.on(on_event)
    return finish

def user_trees(attach_probe, roots, others, most_depth, has_room, on_tree):
    """The same for uprobe hooks. `others` are the hooks or patterns of the functions to show.

    `attach_probe(hooks, probe)` attaches. A call is known by the height of its stack pointer, so
    one that an exception or `longjmp` ended is closed by the next event further out.
    """
    events = maps.stream(size = _BUFFER)
    key = btf.struct("thread", {"process": btf.u64, "goroutine": btf.u64, "thread": btf.u64})
    outermost = maps.hash(key = key, value = btf.s64)  # the height of each thread's root
    root_names = {_function_of(hook): None for hook in roots}.keys()
    stacks = {}  # by thread: its last event, and a frame for each call that is under way

    def locate():
        process, goroutine, place = current.call
        height = -cast(place, btf.s64) if goroutine else cast(place, btf.s64)
        return (process, goroutine, 0 if goroutine else current.task.pid), height

    def send(thread, height, hook, caller, is_root):
        _emit(
            events,
            time = nsecs(),
            thread = tuple([cast(part, btf.u64) for part in thread]),
            height = height,
            hook = hook,
            caller = cast(caller, btf.u32),
            is_root = is_root,
        )

    def on_entry(ctx):
        thread, height = locate()
        is_root = any([current.hook.endswith(":" + name) for name in root_names])
        if thread not in outermost and not is_root:
            return
        if is_root and (thread not in outermost or height > outermost[thread]):
            outermost[thread] = height
        elif height > outermost[thread]:
            outermost.pop(thread)
        send(thread, height, current.hook, 0 if thread[1] else _return_address(ctx), is_root)

    def on_return(ctx):
        thread, height = locate()
        if thread in outermost:
            if height >= outermost[thread]:
                outermost.pop(thread)
            send(thread, height, "", 0, False)

    def close(event, frames, end):
        frame = frames.pop()
        call = _call(frame.name, frame.start, end, frame.calls)
        if not frames:
            on_tree(_thread_of(event), call)
        elif len(frames) <= most_depth and (call.calls or has_room()):
            frames[-1].calls.append(call)

    def close_while(event, frames, condition, end = None):
        for _ in range(len(frames)):
            if not condition(frames[-1]):
                break
            close(event, frames, end)

    def on_event(event):
        _, frames = stacks.get(event.thread, (None, []))
        height, name = event.height, _function_of(event.hook)
        close_while(event, frames, lambda frame: frame.height < height)
        if not name:  # a return ends the calls that led to it by tail calls too
            close_while(event, frames, lambda frame: frame.height == height, event.time)
        else:
            # At the same height, only a tail call to another function has the same way back.
            level = [frame for frame in frames[-8:] if frame.height == height]
            if [frame for frame in level if frame.caller != event.caller or frame.name == name]:
                close_while(event, frames, lambda frame: frame.height == height)
            if frames or event.is_root:
                frames.append(struct(
                    name = name,
                    start = event.time,
                    height = height,
                    caller = event.caller,
                    calls = [],
                ))
        if frames:
            stacks[event.thread] = (event, frames)
        else:
            stacks.pop(event.thread, None)

    def finish():
        lost = events.lost
        events.close()
        for event, frames in stacks.values():
            close_while(event, frames, lambda frame: True)
        for link in links:
            link.missed  # inlined calls are no calls, and a return that was missed shows as such
        return lost

    hooks = roots + others
    links = [
        attach_probe(hooks, on_entry),
        attach_probe([hook.replace("uprobe:", "uretprobe:", 1) for hook in hooks], on_return),
    ]
    events.on(on_event)
    return finish

def _function_of(hook):
    """The name in `uprobe:BINARY:NAME`, which may itself have colons."""
    return hook.split(":", 2)[-1]

def _return_address(ctx):
    """Its low half. On the way into a routine such as memcpy, the kernel may have replaced it."""
    task, on_stack = current.task, cast(current.call[2], btf.pointer(btf.u32))
    address = cast(ctx.regs.x30 if hasattr(ctx.regs, "x30") else on_stack[0], btf.u32)
    if task.utask and task.utask.return_instances:
        if address == cast(task.mm.uprobes_state.xol_area.vaddr, btf.u32):
            return cast(task.utask.return_instances.orig_ret_vaddr, btf.u32)
    return address
