"""Shows what each loaded BPF program costs, each second.

While it runs, the kernel times every program on the machine, which slows each run a little. A
program belongs to the process that loaded it, or that held it or its link at the start.
"""

load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/task.star", "each_process", "file_of")
load("@bpfsh/tool.star", "setup")
load("@bpfsh/walk.star", "each_in_xarray")

tool = setup(interval = (1.0, "print every this many seconds"))

MOST_PROGRAMS = 32768
LOADED = 1  # what perf_event_bpf_event announces; the other event is an unloading
ANON_INODE_FS_MAGIC = 0x09041934
PROGRAM = btf.kernel["struct bpf_prog"]
CPUS = len(kernel.possible_cpus)
OWNER = btf.struct("owner", {"pid": btf.s32, "comm": btf.string(16)})
TYPES = {
    number: name.removeprefix("BPF_PROG_TYPE_").lower()
    for name, number in btf.kernel["enum bpf_prog_type"].values.items()
}

owners = maps.hash(key = btf.u32, value = OWNER, max_entries = MOST_PROGRAMS)  # by program id
polled, unloaded = maps.hash(max_entries = MOST_PROGRAMS), maps.hash(max_entries = MOST_PROGRAMS)
cpu_offsets = kernel.var("__per_cpu_offset", btf.array(btf.u64, CPUS))
before = {}  # what the last poll found

def claim(prog, task):
    if tool.chosen(task) or tool.pid_of(task) == os.pid:
        owners[prog.aux.id] = struct(pid = tool.pid_of(task), comm = task.group_leader.comm)

def claim_held(task):
    for fd in range(task.files.fdt.max_fds if task.files else 0):
        file = file_of(task, fd)
        if file and file.f_inode.i_sb.s_magic == ANON_INODE_FS_MAGIC:
            kind = str(file.f_path.dentry.d_name.name, 15)
            if kind == "bpf-prog":
                claim(as_struct(file.private_data, "bpf_prog"), task)
            elif kind == "bpf_link" and as_struct(file.private_data, "bpf_link").prog:
                claim(as_struct(file.private_data, "bpf_link").prog, task)

def record(totals, prog):
    id, runs, ns = prog.aux.id, 0, 0
    if owners[id].pid == os.pid or not (tool.everything or id in owners):
        return
    for cpu in range(CPUS):
        stats = as_struct(prog.stats + cpu_offsets.value[cpu], "bpf_prog_stats")
        runs += stats.cnt.v.a.a.counter
        ns += stats.nsecs.v.a.a.counter
    totals[id] = struct(
        pid = owners[id].pid,
        comm = owners[id].comm,
        name = prog.aux.name,
        type = prog.type,
        runs = runs,
        ns = ns,
    )

def on_event(ctx):
    if ctx.type == LOADED:
        claim(ctx.prog, current.task)
    else:
        record(unloaded, ctx.prog)
        owners.pop(ctx.prog.aux.id)

def poll_all():
    each_in_xarray(programs.value.idr_rt, PROGRAM, lambda id, prog: record(polled, prog))

def take(totals):
    return {id: totals.pop(id) for id in totals.keys()}

def changes():
    """Each program with its runs and nanoseconds since the last call."""
    poll.run()
    loaded, found = take(polled), []
    for id, now in (loaded | take(unloaded)).items():
        last = before.get(id, struct(runs = 0, ns = 0))
        if now.runs > last.runs:
            found.append((id, now, now.runs - last.runs, now.ns - last.ns))
    before.clear()
    before.update(loaded)
    return found

def report(tick):
    rows = [
        dict(
            id = id,
            name = each.name,
            type = TYPES.get(each.type),
            pid = each.pid,
            comm = each.comm,
            runs = runs,
            total_ns = ns,
            mean_ns = ns // runs,
            cpu_percent = round(ns / tick.seconds / 1e7, 3),
        )
        for id, each, runs, ns in changes()
    ]
    tool.rows(tick, sorted(rows, key = lambda row: -row["total_ns"]))

attach("kprobe:perf_event_bpf_event", on_event)
programs = kernel.var("prog_idr", btf.kernel["struct idr"])
poll = program(poll_all, "rawtracepoint")
tool.on_start(program(lambda: each_process(claim_held), "rawtracepoint").run)
tool.on_start(changes)  # the counts may be from an earlier time
tool.on_start(poll.stats)  # which turns the kernel's timing on
tool.run(report)
