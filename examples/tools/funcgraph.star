"""Shows the calls beneath a function of the kernel or of a program, as a tree with times.

  bpfsh tool funcgraph vfs_open --depth 3 -- cat /etc/hostname
  bpfsh tool funcgraph uprobe:./server:handle --min-us 500 --output trace.json --pid 1234

The times include the probes' own, which is most of that of a short function.
"""

load("@bpfsh/call_trees.star", "kernel_trees", "user_trees")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(
    args = ([], "kernel functions, or uprobe:BINARY:FUNCTION hooks, or patterns"),
    depth = (1000, "leave out the calls that are further in than this"),
    min_us = (0, "leave out the trees that take less time"),
    follow = ([], "also show the functions of these libraries, or these uprobe: hooks"),
    only = ([], "show only the functions that match these patterns, which costs less"),
    output = (str, "also save the calls in this file, as a timeline that Perfetto opens"),
    max_calls = (1000000, "hold at most this many calls, for unfinished trees and the timeline"),
)
options = tool.options
if options.depth < 0 or options.max_calls < 1:
    usage("--depth must be 0 or more, and --max-calls 1 or more")
if options.output != None:
    _, error = catch(lambda: export.timeline([], options.output))  # now, and not after a long run
    if error:
        usage("--output: " + error.message)

print_line = tool.lines({"tid": 7, "comm": -15, "us": 12, "function": 0})
timeline, ready = [], []
calls = {"held": 0, "dropped": 0}

def has_room():
    kept = calls["held"] < options.max_calls
    calls["held" if kept else "dropped"] += 1
    return kept

def flatten(call, depth, into):
    into.append((call, depth))
    for inner in call.calls:
        flatten(inner, depth + 1, into)
    return into

def show(thread, call, depth):
    ns = None if call.end == None else call.end - call.start
    row = {"pid": thread.pid, "tid": thread.tid, "comm": thread.comm, "function": call.name}
    if options.json:
        print_line(row | {"depth": depth, "ns": ns}, call.start)
    else:
        took = "?" if ns == None else sprintf("%.3f", ns / 1000)
        print_line(row | {"us": took, "function": "| " * depth + call.name}, call.start)

def last_seen(call):
    if call.end != None:
        return call.end
    return last_seen(call.calls[-1]) if call.calls else call.start

def on_tree(thread, root):
    tree = flatten(root, 0, [])
    is_shown = root.end == None or root.end - root.start >= 1000 * options.min_us
    if not (is_shown and options.output):
        calls["held"] = max(0, calls["held"] - len(tree) + 1)
    if not is_shown:
        return
    ready.append((thread, tree))
    if not options.interval:
        show_ready()
    if options.output and has_room():
        timeline.extend([
            thread + struct(
                name = call.name,
                start = call.start,
                end = last_seen(call),
                returned = False if call.end == None else None,
            )
            for call, _ in tree
        ])

def show_ready():
    for thread, tree in ready:
        for call, depth in tree:
            show(thread, call, depth)
    ready.clear()

def report(tick):
    lost = finish() if tick.last else 0
    show_ready()
    if tick.last and options.output:
        export.timeline(timeline, options.output)
    if lost:
        warn("%d calls or returns were lost, so some trees are not whole; trace fewer" % lost)
    if tick.last and calls["dropped"]:
        warn("%d calls were left out for lack of room; raise --max-calls" % calls["dropped"])

def resolved(hook):
    found = kernel.hooks(hook)
    if not found:
        attach(hook, lambda: None).detach()  # to say why
    return found

def trace_kernel(functions):
    if options.follow:
        usage("--follow is for a program's functions; the kernel's are all followed")
    for function in functions:
        resolved("kprobe:" + function)
    return kernel_trees(tool, functions, options.only, options.depth, has_room, on_tree)

def is_much_of_a_library(hook):
    _, binary, function = hook.split(":", 2)
    is_library = re.search(r"(^|/)(lib|ld-)[^/]*$|\.so(\.|$)", binary)
    return is_library and re.search(r"[*?]", function)

def keep_to_command():
    """Returns a function like `tool.attach`, for the command's process and not its children."""
    children = maps.counter()

    def on_fork(ctx):
        if ctx.child.tgid != ctx.parent.tgid:
            children.add()

    def warn_of_children():
        if children.total():
            warn("%d processes that the command started were not traced, " % children.total() +
                 "as a pattern in a library is for one process; use --pid, or names in --only")

    tool.attach("rawtracepoint:sched_process_fork", on_fork)
    tool.on_finish(warn_of_children)
    return lambda hooks, probe: attach(hooks, probe, pid = tool.child.pid)

def trace_programs(hooks):
    binaries = [hook.split(":")[1] for hook in hooks]
    others = ["uprobe:%s:%s" % (name, only) for name in binaries for only in options.only or ["*"]]
    for name in options.follow:
        others.append(in_full(name) if ":" in name else "uprobe:%s:*" % name)
        if not is_uprobe(others[-1]):
            usage("--follow takes libraries, or hooks as uprobe:BINARY:FUNCTION, and not " + name)
    roots = [found for hook in hooks for found in resolved(hook)]

    # Breakpoints all over a library would slow every process on the machine.
    attach_probe = tool.attach
    if any([is_much_of_a_library(hook) for hook in hooks + others]) and not options.pid:
        if not tool.child:
            usage("a pattern in a library needs --pid or a command; or name functions with --only")
        attach_probe = keep_to_command()
    return user_trees(attach_probe, roots, others, options.depth, has_room, on_tree)

def in_full(name):
    """A kernel function's bare name, or a hook in a program with its kind spelled out."""
    return re.sub("^u:", "uprobe:", re.sub("^(k|kprobe|f|fentry):", "", name))

def is_uprobe(hook):
    return re.search("^uprobe:.+:.", hook)

hooks = [in_full(name) for name in options.args]
if hooks and all([is_uprobe(hook) for hook in hooks]):
    finish = trace_programs(hooks)
elif hooks and not any([":" in hook for hook in hooks]):
    finish = trace_kernel(hooks)
else:
    usage("name functions of the kernel, or else of programs as uprobe:BINARY:FUNCTION")
tool.run(report)
