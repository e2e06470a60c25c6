"""What the benchmarks share."""

def median(values):
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2

def seconds(fn):
    """Returns the wall time of fn()."""
    start = time.now()
    fn()
    return (time.now() - start).nanoseconds / 1e9

def milliseconds(fn):
    return 1000 * seconds(fn)

def interleave(rounds, *measures):
    """Calls each measure once a round, in alternating order. Returns a list of results for each."""
    results = [[] for _ in measures]
    for round in range(rounds):
        order = range(len(measures))
        for i in reversed(order) if round % 2 else order:
            results[i].append(measures[i]())
    return results

def target(name, ours, peer, at_most = None, at_least = None):
    """Returns a row of a report, for two lists of measurements taken in pairs."""
    ratios = sorted([a / b for a, b in zip(ours, peer)])
    ratio = median(ratios)
    quarter = len(ratios) // 4
    if at_least == None:
        met, goal = ratio <= at_most, sprintf("<= %.3g", at_most)
    else:
        met, goal = ratio >= at_least, sprintf(">= %.3g", at_least)
    return {
        "measure": name,
        "bpfsh": median(ours),
        "peer": median(peer),
        "ratio": sprintf("%.3f", ratio),
        "middle half": sprintf("%.3f to %.3f", ratios[quarter], ratios[-1 - quarter]),
        "target": goal,
        "verdict": "met" if met else "MISSED",
    }

def output(*argv):
    return run(argv, capture = True).stdout.strip()

def cpu_model():
    for line in os.read_file("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.split(":")[1].strip()
    return "CPU"

def describe_machine(*peers):
    """Prints the hardware, the kernel and the version of each peer."""
    load_average = os.read_file("/proc/loadavg").split()[0]
    printf("%d x %s, ", len(kernel.cpus), cpu_model())
    printf("Linux %s, load %s\n", kernel.release, load_average)
    print("; ".join([output(peer, "--version").splitlines()[0] for peer in peers]))

# bpftrace prints this line once its probes are live, if a variable of that name is set.
ATTACHED = "__BPFTRACE_NOTIFY_PROBES_ATTACHED"

def start_tracer(argv, log, env = {}, cpu = None):
    """Starts a tracer whose output goes to the file `log`, and waits until it prints ATTACHED."""
    os.write_file(log, "")
    command = ["sh", "-c", 'exec "$@" >>"$0" 2>&1', log] + argv
    tracer = spawn(command, env = env | {ATTACHED: "1"}, cpu = cpu, capture = True).start()
    while ATTACHED not in os.read_file(log):
        if tracer.status != None:
            fail("%s ended early:\n%s" % (argv[0], os.read_file(log)))
        sleep(0.01)
    return tracer

def interrupt(tracer):
    run(["sh", "-c", "kill -INT %d" % tracer.pid])
    tracer.wait()

def load_c_probe(*macros):
    """Compiles and loads probes.bpf.c."""
    path = os.getenv("SCRATCH") + "/probe.o"
    headers = "-I/usr/include/%s-linux-gnu" % output("uname", "-m")
    compiler = ["clang", "-O2", "-g", "-target", "bpf", headers] + ["-D" + each for each in macros]
    run(compiler + ["-c", "bench/probes.bpf.c", "-o", path])
    return elf.open(path).create()
