"""Checks names that need more than a file's symbols. It runs where names.c was built."""

source = argv[0].replace("names.star", "names.c")
group = cgroup.create("bpfsh-names-%d" % os.pid)
seen = maps.counter()
attach("tracepoint:syscalls:sys_enter_getsid", lambda: seen[current.ustack].add(), cgroup = group)

def only_stack():
    (stack,) = seen.drain().keys()
    return stack

def place_of(function):
    lines = os.read_file(source).splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(function + "'s line")]
    return "%s:%d" % (source, number)

CALLS = ["inner", "middle", "outer"]

def check_inlined_calls(stack):
    assert.eq(stack.symbols[1:5], CALLS + ["main"])
    assert.eq(stack.lines[1:4], [place_of(function) for function in CALLS])
    assert.eq(stack.addresses[1:3], stack.addresses[2:4])
    assert.contains(str(stack), "\nmiddle (inlined) at %s\n" % place_of("middle"))

def run_to_its_end(command):
    """Lets a command go on from "wait" once it has given a stack, which is named later."""
    run(["mkfifo", "gate"])
    child = spawn(["sh", "-c", command + " <>gate"], cgroup = group).start()
    while not seen:
        assert.eq(child.status, None)
        sleep(0.01)
    stack = only_stack()
    if "generate" in command:
        sleep(1)  # mappings are read five times a second
    run(["sh", "-c", "echo >gate; rm gate"])
    child.wait()
    return stack

def check_a_program():
    run(["./names", "inline"], cgroup = group)
    stack = only_stack()
    check_inlined_calls(stack)
    export.pprof({stack: 1}, "names.pprof")

def check_a_deleted_program():
    run(["cp", "names", "deleted"])
    sleep(0.05)  # file times are coarse
    run(["./deleted", "inline"], cgroup = group)
    run(["rm", "deleted"])
    check_inlined_calls(only_stack())

CONTAINER = "unshare --mount --pid --fork sh -c '%s'" % " && ".join([
    "mount -t tmpfs none /tmp",
    "cp names /tmp/app",
    "sleep 0.05",
    "exec /tmp/app %s wait",
])

def check_a_container_that_has_ended():
    check_inlined_calls(run_to_its_end(CONTAINER % "inline"))
    stack = run_to_its_end(CONTAINER % "generate")
    assert.eq(stack.symbols[1:5], CALLS + ["JS:*made at run time"])

def check_a_perf_map():
    child = run(["./names", "generate"], cgroup = group)
    names = only_stack().symbols
    run(["rm", "/tmp/perf-%d.map" % child.pid])
    assert.eq(names[1:5], CALLS + ["JS:*made at run time"])

def check_a_perf_map_that_is_not_the_programs(spoil):
    child = run(["./names", "unnamed"], cgroup = group)
    path = "/tmp/perf-%d.map" % child.pid

    # It gets its name last, as until it is spoilt it is a good one.
    write = 'made=$(mktemp -p /tmp) && echo 0 ffffffffffff wrong >$made && %s $made && mv $made "$0"'
    run(["sh", "-c", write % spoil, path])
    names = only_stack().symbols
    run(["rm", path])
    assert.true(names[4].startswith("0x"), names)

check_a_program()
check_a_deleted_program()
check_a_container_that_has_ended()
check_a_perf_map()
check_a_perf_map_that_is_not_the_programs("touch -d yesterday")
check_a_perf_map_that_is_not_the_programs("chown 1234")
print("named")
