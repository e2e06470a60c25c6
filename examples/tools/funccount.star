"""Counts calls of functions, or hits of any other hooks.

  bpfsh tool funccount 'vfs_*'
  bpfsh tool funccount uprobe:libc:malloc 'tracepoint:sched:*' -- ls
"""

load("@bpfsh/tool.star", "setup", "usage")

tool = setup(args = ([], "kernel functions, or hooks; both may be patterns"))
if not tool.options.args:
    usage("name a function, such as vfs_read or 'tcp_*'")

hits = maps.counter()

def hook_of(name):
    is_hook = ":" in name or "/" in name
    return name if is_hook else "kprobe:" + name

def report(tick):
    counts = sorted(hits.drain().items(), key = lambda item: -item[1])
    tool.rows(tick, [{"hook": hook, "count": count} for hook, count in counts])

tool.attach([hook_of(name) for name in tool.options.args], lambda ctx: hits[current.hook].add())
tool.run(report)
