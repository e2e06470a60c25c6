"""Shows how long functions take, as histograms.

  bpfsh tool funclatency vfs_read vfs_write
  bpfsh tool funclatency uprobe:libc:getaddrinfo --pid 1234

The time runs from entry to return, sleep and part of the probes' own cost included.
"""

load("@bpfsh/tool.star", "setup", "usage")

MOST_FUNCTIONS = 32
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

def time_calls(hook):
    kind, _, function = hook.partition(":")
    tool.attach(RETURNS[kind] + ":" + function, lambda ctx: latency[function].add(ctx.elapsed))

# The longest name goes first, as it sets the width of the histogram's key.
for hook in sorted(hooks, key = len, reverse = True):
    time_calls(hook)
tool.run(lambda tick: tool.histograms(tick, latency, ["function"], "ns"))
