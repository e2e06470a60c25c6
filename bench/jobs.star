"""Measures the strace tool beside strace, and the memory of the memleak tool."""

load("common.star", "describe_machine", "interleave", "median", "output", "seconds", "target")

options = flags(
    leaks_program = (str, "tests/testdata/tools/leaks.cc, compiled"),
    rounds = (5, "runs of each command"),
)

BPFSH = output("readlink", "/proc/%d/exe" % os.pid)
LOG = "/dev/shm/bpfsh-bench-%d" % os.pid
MIB = 1 << 20

WORKLOADS = {
    "dd": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200000", "status=none"],
    "find": ["find", "/usr/share", "/usr/include", "/usr/lib", "-size", "+1000G"],
}

def traced(tracer, command, counts):
    """The seconds from the tracer's start until its log is written."""
    results = []
    took = seconds(lambda: results.append(run(tracer + command, capture = True)))
    if results[0].stderr.removeprefix("Tracing.\n"):
        fail(results[0].stderr)
    counts.append(int(output("wc", "-l", LOG).split()[0]))
    return took

def strace_row(name, command):
    our_lines, their_lines = [], []
    run(command)
    bare, ours, theirs = interleave(
        options.rounds,
        lambda: seconds(lambda: run(command)),
        lambda: traced([BPFSH, "tool", "strace", "--output", LOG, "--"], command, our_lines),
        lambda: traced(["strace", "-f", "-tt", "-T", "-o", LOG], command, their_lines),
    )
    assert.eq(our_lines, [lines - 1 for lines in their_lines], "strace also shows the exec")
    alone = median(bare)
    return target(
        "%s, %d calls: times as long; strace" % (name, our_lines[0]),
        [took / alone for took in ours],
        [took / alone for took in theirs],
        at_most = 0.2,
    )

def memory_of(pid):
    """The MiB of a process's maps in the kernel, of its resident pages, and of their peak."""
    sizes = {}
    for path in os.glob("/proc/%d/fdinfo/*" % pid):
        text = catch(lambda: os.read_file(path))[0] or ""
        found = re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", text)
        if found:
            sizes[found.group(2)] = int(found.group(1))
    status = os.read_file("/proc/%d/status" % pid)
    resident = [re.search(name + r":\s+(\d+)", status).group(1) for name in ("VmRSS", "VmHWM")]
    return [sum(sizes.values()) / MIB] + [int(kib) / 1024 for kib in resident]

def memleak_row(blocks):
    """The program stops itself once it has allocated, and is measured three seconds later."""
    words = ["tool", "memleak", "--json", "--", options.leaks_program, str(blocks), "pause"]
    os.write_file(LOG, "")
    tool = spawn([BPFSH] + words, env = {"PAUSED_PID_FILE": LOG}, capture = True).start()
    for _ in every(0.2, until = tool):
        if os.read_file(LOG):
            break
    sleep(3)
    in_maps, resident, peak = memory_of(tool.pid)
    run(["sh", "-c", "kill -CONT " + os.read_file(LOG)])
    tool.wait()
    rows = [json.decode(line) for line in tool.stdout.splitlines()]
    assert.eq(sum([row["blocks"] for row in rows if "many" in row["frames"]]), blocks)
    return {
        "memleak, live allocations": blocks,
        "kernel maps, MiB": in_maps,
        "resident": resident,
        "both": in_maps + resident,
        "peak resident": peak,
        "target": "both < 100",
        "verdict": "met" if in_maps + resident < 100 else "MISSED",
    }

describe_machine("strace")
print(table([strace_row(name, command) for name, command in WORKLOADS.items()]))
print()
print(table([memleak_row(blocks) for blocks in (1000, 1000000)]))
run(["rm", LOG])
