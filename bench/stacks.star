"""Profiles beside `perf record --call-graph dwarf`. Run it with `make bench-stacks`."""

load("common.star", "describe_machine", "output")
load("stack_workloads.star", "postgresql", "python", "redis")

options = flags(
    args = ([], "the parts to run: redis, postgresql, python, c++, memory; all by default"),
    seconds = (8.0, "the length of each profile"),
    cxx_program = (".cache/words", "bench/words.cc, built"),
)
BPFSH = output("readlink", "/proc/%d/exe" % os.pid)
MIB = 1 << 20

def row(name, value, goal = "", met = None):
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    return {"measure": name, "value": sprintf("%.4g", value), "target": goal, "verdict": verdict}

def new_cgroup(name):
    return cgroup.create("bpfsh-bench-%d-%s" % (os.pid, name))

def start_profile(folder, flags, wrapper = []):
    """Starts the tool, and waits until it samples."""
    group, log = new_cgroup("tool"), folder + "/log"
    os.write_file(log, "")
    command = ["sh", "-c", 'exec "$@" >>"$0" 2>&1', log] + wrapper + [BPFSH, "tool", "profile"]
    command += ["--output", folder + "/flame.svg"] + [str(flag) for flag in flags]
    began = nsecs()
    child = spawn(command, cgroup = group).start()
    while "Tracing" not in os.read_file(log):
        assert.eq(child.status, None, os.read_file(log))
        sleep(0.002)
    start_ms = (nsecs() - began) / 1e6

    def finish():
        """Returns its CPU time in ms."""
        child.wait()
        assert.eq(child.status, 0, os.read_file(log))
        cpu_ms = group.cpu_ns() / 1e6
        group.remove()
        return cpu_ms

    return struct(group = group, start_ms = start_ms, finish = finish)

def sample_beside_perf(folder, pid):
    """Takes the same seconds both ways. Returns our stacks, our probe's time and perf's."""
    stacks, probe_ns = maps.counter(), maps.counter()

    def probe():
        began = nsecs()
        stacks[current.ustack, current.kstack] += 1
        probe_ns.add(nsecs() - began)

    group, data = new_cgroup("perf"), folder + "/perf.data"
    record = ["perf", "record", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf"]
    record += ["--no-buildid-cache", "-o", data, "-p", str(pid), "sleep", str(options.seconds)]
    link = attach("profile:hz:997", probe, pid = pid)  # out of step with perf
    run(record, cgroup = group, capture = True)
    link.detach()

    # Inlined frames would make perf many times slower.
    report = 'exec perf report --stdio --no-inline -i "$0" >/dev/null'
    run(["sh", "-c", report, data], cgroup = group, capture = True)
    perf_ms = group.cpu_ns() / 1e6
    group.remove()
    leaves = output("perf", "script", "-i", data, "--hide-call-graph", "-F", "ip,sym")
    return struct(
        stacks = stacks.drain(),
        probe_ns = probe_ns.total(),
        perf_ms = perf_ms,
        perf_leaves = [line.split(None, 1) for line in leaves.splitlines()],
    )

def reaches_entry(stack):
    return not stack.broken and any(["__libc_start_main" in name for name in stack.symbols[-3:]])

def running_function(stack):
    """The innermost function that is not inlined."""
    frames = zip(stack.symbols, stack.addresses)
    for (name, address), (_, outer_address) in zip(frames, frames[1:] + [("", None)]):
        if address != outer_address:
            return name

def worst_disagreement(samples, pid):
    """Compares the shares of perf's ten hottest functions with ours, in standard errors."""
    ours, theirs, addresses = {}, {}, {}
    for (ustack, kstack), count in samples.stacks.items():
        name = running_function(kstack or ustack)
        ours[name] = ours.get(name, 0) + count
    for address, _ in [leaf for leaf in samples.perf_leaves if leaf[1] != "[unknown]"]:
        addresses[address] = addresses.get(address, 0) + 1
    for address, count in addresses.items():  # perf spells names differently
        number = int(address, 16)
        name = kernel.symbol(number) if number >> 63 else user.symbol(number, pid)
        if name:
            theirs[name] = theirs.get(name, 0) + count

    our_total, their_total = sum(ours.values()), len(samples.perf_leaves)
    errors = []
    for name in sorted(theirs, key = lambda name: -theirs[name])[:10]:
        pooled = (ours.get(name, 0) + theirs[name]) / (our_total + their_total)
        error = math.sqrt(pooled * (1 - pooled) * (1 / our_total + 1 / their_total))
        errors.append(abs(ours.get(name, 0) / our_total - theirs[name] / their_total) / error)
    return max(errors)

def steady_percent(folder, pid):
    """The tool's share of a CPU at 99 Hz, between its start and its report."""
    tool = start_profile(folder, ["--pid", pid, "--duration", options.seconds + 1.5])
    sleep(1)
    before = tool.group.cpu_ns()
    sleep(options.seconds)
    used = tool.group.cpu_ns() - before
    tool.finish()
    return 100 * used / 1e9 / options.seconds

def compare(folder, pid):
    samples = sample_beside_perf(folder, pid)
    total = sum(samples.stacks.values())
    reached = sum([n for (stack, _), n in samples.stacks.items() if reaches_entry(stack)])
    whole = 100 * reached / total
    worst = worst_disagreement(samples, pid)

    # The kernel charges a probe's time to the program. It is added for bpfsh, and not for perf.
    tool = start_profile(folder, ["--pid", pid, "--hz", 999, "--duration", options.seconds])
    our_ms = tool.finish() + samples.probe_ns / 1e6
    ratio = our_ms / samples.perf_ms
    sample_us = samples.probe_ns / total / 1e3
    steady = steady_percent(folder, pid) + 100 * 99 * sample_us / 1e6
    return [
        row("samples", total),
        row("that reach the entry, %", whole, ">= 99", whole >= 99),
        row("worst of ten shares, standard errors", worst, "<= 3.3", worst <= 3.3),
        row("one sample, us", sample_us),
        row("999 Hz: bpfsh to its flame graph, CPU ms", our_ms),
        row("999 Hz: perf record and report, CPU ms", samples.perf_ms),
        row("999 Hz: ratio", ratio, "<= 0.2", ratio <= 0.2),
        row("99 Hz: % of a CPU", steady, "< 1", steady < 1),
        row("until it samples, ms", tool.start_ms, "<= 300", tool.start_ms <= 300),
    ]

def maps_mib(pid):
    sizes = {}
    for path in os.glob("/proc/%d/fdinfo/*" % pid):
        text, _ = catch(lambda: os.read_file(path))
        fields = dict([line.split(":", 1) for line in (text or "").splitlines() if ":" in line])
        if "map_id" in fields:
            sizes[fields["map_id"]] = int(fields["memlock"].strip())
    return sum(sizes.values()) / MIB

def memory(launch, folder, group):
    for _ in range(50):
        python(launch, folder, pause = ["0.03"])
    sleep(2)
    peak_file, pid_file = folder + "/peak", folder + "/pid"
    wrapper = ["time", "-f", "%M", "-o", peak_file]
    wrapper += ["sh", "-c", 'echo $$ >"$0"; exec "$@"', pid_file]
    flags = ["--cgroup", group.path, "--hz", 999, "--duration", options.seconds]
    tool = start_profile(folder, flags, wrapper)
    sleep(0.8 * options.seconds)
    in_kernel = maps_mib(int(os.read_file(pid_file).strip()))
    tool.finish()
    total = in_kernel + int(os.read_file(peak_file).strip()) / 1024
    return [
        row("50 Pythons: kernel maps, MiB", in_kernel),
        row("50 Pythons: with the peak of bpfsh, MiB", total, "< 100", total < 100),
        row("until it samples, ms", tool.start_ms, "<= 300", tool.start_ms <= 300),
    ]

def compared(workload):
    def part(launch, folder, group):
        pid = workload(launch, folder)
        sleep(1)
        return compare(folder, pid)

    return part

PARTS = {
    "redis": compared(redis),
    "postgresql": compared(postgresql),
    "python": compared(python),
    "c++": compared(lambda launch, _: launch([options.cxx_program]).pid),
    "memory": memory,
}

def measure(name):
    group, folder = new_cgroup("load"), output("mktemp", "-d")
    run(["chmod", "711", folder])
    children = []

    def launch(argv):
        children.append(spawn(argv, cgroup = group, capture = True).start())
        return children[-1]

    rows = PARTS[name](launch, folder, group)
    for child in reversed(children):
        child.kill("SIGINT" if name == "postgresql" else "SIGKILL")  # or its shared memory stays
        child.wait(check = False)
    group.remove()
    run(["rm", "-r", folder])
    printf("\n%s\n", name)
    print(table(rows))

describe_machine("perf")
for name in options.args or PARTS:
    measure(name)
