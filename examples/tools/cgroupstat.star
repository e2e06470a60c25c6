"""Shows the CPU time and other perf events of each cgroup, each second.

A cgroup's figures include its descendants'. --pid stands for that process's
cgroup, and a command runs in a new one.
"""

load("@bpfsh/cgroups.star", "count_cgroups")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(
    own_cgroup = True,
    interval = (1.0, "print every this many seconds"),
    events = (["cpu-clock", "context-switches", "page-faults"], "perf's names for what to count"),
    depth = (2, "show this many levels of descendants"),
)
if not tool.options.events:
    usage("--events needs a name, such as cpu-clock")

def cgroup_of(pid):
    for line in os.read_file("/proc/%d/cgroup" % pid).splitlines():
        hierarchy, controllers, path = line.split(":", 2)
        if hierarchy == "0" if cgroup.version == 2 else "perf_event" in controllers.split(","):
            return cgroup.open(path)
    return None

top = cgroup_of(tool.options.pid) if tool.options.pid else tool.cgroup or cgroup.open("/")
pattern = "".join(["[%s]" % char if char in "*?[" else char for char in top.path.rstrip("/").elems()])

def watched():
    return [top] + [group for depth in range(1, tool.options.depth + 1) for group in cgroup.find(pattern + "/*" * depth)]

def is_shown(path):
    below = path.removeprefix(top.path.rstrip("/") + "/")
    return path == top.path or below != path and below.count("/") < tool.options.depth

counters = count_cgroups(tool.options.events, watched())
counters.follow(lambda paths: [path for path in paths if is_shown(path)])
for group in watched():  # in case one was made meanwhile
    counters.add(group)
before = {}

def gain(path, event, now):
    """What an event gained in this interval, scaled up if it had to share a hardware counter."""
    if now.scaled == None:
        return None
    last = before.get((path, event), struct(value = 0, enabled = 0, running = 0))
    before[path, event] = now
    value, enabled, running = now.value - last.value, now.enabled - last.enabled, now.running - last.running
    return value if running == enabled else value * enabled // running if running else None

def report(tick):
    rows, now = [], counters.read()
    for key in [key for key in before if key[0] not in now]:  # removed since
        before.pop(key)
    for path, readings in sorted(now.items()):
        gains = {event: gain(path, event, readings[event]) for event in tool.options.events}
        if gains.get("cpu-clock") != None:
            gains = {"cpu_percent": round(gains["cpu-clock"] / tick.seconds / 1e7, 1)} | gains
        if path == top.path or any(gains.values()):
            rows.append({"cgroup": path} | gains)
    tool.rows(tick, rows)

for path, readings in counters.read().items():  # the first interval starts here
    for event in readings:
        gain(path, event, readings[event])
tool.run(report)
