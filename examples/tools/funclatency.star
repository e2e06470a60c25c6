"""Shows how long functions take, as histograms.

  bpfsh tool funclatency vfs_read vfs_write
  bpfsh tool funclatency uprobe:libc:getaddrinfo --pid 1234

The time runs from entry to return, sleep and part of the probes' own cost included.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup", "usage")

MOST_FUNCTIONS = 32
MOST_CALLS = 65536
MOST_NESTED = 64
RETURNS = {"kprobe": "kretprobe", "fentry": "fexit", "uprobe": "uretprobe"}

tool = setup(args = ([], "kernel functions, or kprobe:, fentry: or uprobe: hooks, or patterns"))

def cheapest(kprobe):
    fentry = kprobe.replace("kprobe:", "fentry:")
    return fentry if kernel.has(fentry) else kprobe

def returns(hook):
    """False for a program's function whose calls were all inlined."""
    kind, _, function = hook.partition(":")
    return kind != "uprobe" or kernel.has("uretprobe:" + function)

def entries(name):
    """The entry hooks that a function, a hook or a pattern stands for."""
    if ":" not in name:
        return [cheapest(hook) for hook in entries("kprobe:" + name)]
    if name.split(":")[0] not in RETURNS:
        usage("%s has no return to time; " % name +
              "give a function, or a kprobe:, fentry: or uprobe: hook")
    if "*" in name or "?" in name:
        return [hook for hook in kernel.hooks(name) if returns(hook)] or [name]  # attach says why
    return [name]

def chosen_hooks():
    """One hook for each function, as vfs_read and kprobe:vfs_read would add to one histogram."""
    by_function = {}
    for name in tool.options.args:
        for hook in entries(name):
            _, _, function = hook.partition(":")
            by_function[function] = hook
    return by_function.values()

hooks = chosen_hooks()
if not hooks or len(hooks) > MOST_FUNCTIONS:
    usage("name from 1 to %d functions, not %d" % (MOST_FUNCTIONS, len(hooks)))

latency = maps.hist(max_entries = MOST_FUNCTIONS)
untimed = maps.counter()

# Calls that share a key return last first: those of one task in the kernel, and those that a
# tail call chains in a program. A call that never returns, as after an exception, is evicted.
nesting = maps.lru_hash(max_entries = MOST_CALLS)
started = maps.lru_hash(max_entries = MOST_CALLS)

def time_calls(number, hook):
    kind, _, function = hook.partition(":")

    def this_call():
        if kind == "uprobe":
            process, goroutine, place = current.call
        else:
            process, goroutine, place = 0, 0, task_key(current.task)
        return tuple([cast(part, btf.s64) for part in (number, process, goroutine, place)])

    def on_entry(ctx):
        call = this_call()
        nesting[call] += 1
        started[call, nesting[call] % MOST_NESTED] = nsecs()

    def on_return(ctx):
        now = nsecs()
        call = this_call()
        depth = nesting[call]
        if depth == 0:  # it began before the tool did
            return
        start = started.pop((call, depth % MOST_NESTED))
        if start:
            latency[function].add(now - start)
        else:
            untimed.add()
        if depth == 1:
            nesting.pop(call)
        else:
            nesting[call] -= 1

    tool.attach(hook, on_entry)
    tool.attach(RETURNS[kind] + ":" + function, on_return)

def report(tick):
    tool.histograms(tick, latency, ["function"], "ns")
    if tick.last and untimed.total():
        warn("%d calls have no time, as too many others were under way" % untimed.total())

# The longest name goes first, as it sets the width of the histogram's key.
for number, hook in enumerate(sorted(hooks, key = len, reverse = True)):
    time_calls(number, hook)
tool.run(report)
