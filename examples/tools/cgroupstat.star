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

levels = [cgroup.pattern("*/" * depth, under = top) for depth in range(1, tool.options.depth + 1)]
counters = count_cgroups(tool.options.events, [top] + levels)

def derived_columns(counts, elapsed):
    columns = {}
    for name, figure in perf.derive(counts, elapsed).items():
        if name == "cpus_used":
            columns["cpu_percent"] = None if figure == None else round(100 * figure, 1)
        else:
            columns[name] = None if figure == None else round(figure, 4)
    return columns

def report(tick):
    interval = counters.interval()
    rows = []
    for path, readings in sorted(interval.readings.items()):
        counts = {event: reading.scaled for event, reading in readings.items()}
        has_run = any([reading.enabled for reading in readings.values()])
        if has_run or path == top.path:
            rows.append({"cgroup": path} | derived_columns(counts, interval.elapsed) | counts)

    # The counters are read a little after the tick, and on a busy machine much later.
    tool.rows(struct(seconds = interval.elapsed / 1e9), rows)

tool.on_start(counters.interval)  # the first interval starts here
tool.run(report)
