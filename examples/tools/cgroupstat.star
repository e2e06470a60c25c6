"""Shows the CPU time and other perf events of each cgroup, each second.

A cgroup's figures include its descendants'. --pid stands for that process's
cgroup, and a command runs in a new one.
"""

load("@bpfsh/cgroups.star", "count_cgroups", "interval_reader")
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
        if cgroup.version == 2:
            has_perf_events = hierarchy == "0"
        else:
            has_perf_events = "perf_event" in controllers.split(",")
        if has_perf_events:
            return cgroup.open(path)
    return None

if tool.options.pid:
    top = cgroup_of(tool.options.pid)
else:
    top = tool.cgroup or cgroup.open("/")
top_prefix = top.path.rstrip("/")

def escape_wildcards(path):
    return "".join(["[%s]" % char if char in "*?[" else char for char in path.elems()])

def shown_cgroups():
    groups = [top]
    for depth in range(1, tool.options.depth + 1):
        groups += cgroup.find(escape_wildcards(top_prefix) + "/*" * depth)
    return groups

def is_shown(path):
    if path == top.path:
        return True
    if not path.startswith(top_prefix + "/"):
        return False
    depth = path.removeprefix(top_prefix).count("/")
    return depth <= tool.options.depth

counters = count_cgroups(tool.options.events, shown_cgroups())
counters.follow(lambda paths: [path for path in paths if is_shown(path)])
for group in shown_cgroups():  # in case one was made meanwhile
    counters.add(group)
read_gains = interval_reader(counters)

def report(tick):
    rows = []
    for path, readings in sorted(read_gains().items()):
        gains = {event: readings[event].scaled for event in tool.options.events}
        cpu_ns = gains.get("cpu-clock")
        if cpu_ns != None:
            percent = 100 * cpu_ns / (tick.seconds * 1e9)
            gains = {"cpu_percent": round(percent, 1)} | gains
        if path == top.path or any(gains.values()):
            rows.append({"cgroup": path} | gains)
    tool.rows(tick, rows)

read_gains()  # the first interval starts here
tool.run(report)
