"""Checks the names of user stacks, each after its process has ended. It runs where build.sh did."""

load("whole.star", "check_whole_stacks")

early = spawn(["./old", "calls", "exec", "./new", "calls"])  # before anything is followed
group = cgroup.create("bpfsh-stacks-%d" % os.pid)
seen = maps.counter()
link = attach("tracepoint:syscalls:sys_enter_getsid", lambda ctx: seen[ctx.pid, current.ustack].add(), cgroup = group)

def stacks(*command):
    run(list(command), cgroup = group)
    return seen.drain()

def callers(found, depth = 2):
    """Returns (tag, functions, count) for each stack, from the caller of mark outwards."""
    return sorted([
        (tag, " ".join([name for name in stack.symbols[1:] if name != "mark"][:depth]), count)
        for (tag, stack), count in found.items()
    ])

def check_programs():
    both = [(1, "first main", 2), (2, "second main", 2)]
    assert.eq(callers(stacks("./pie", "calls", "calls")), both)
    assert.eq(callers(stacks("./linked", "calls", "calls")), both)
    assert.eq(callers(stacks("./pie", "fork", "fork", "calls", "calls")), both)
    assert.eq(callers(stacks("./pie", "mangled"), 3), [(3, "shape::Area::compute(int, double) demo::inner::work demo::outer::run", 1)])
    assert.eq(callers(stacks("./pie", "leave")), [(4, "leave ends_in_a_call", 1)])
    found = stacks("./pie", "open", "./red.so")
    assert.eq(callers(found, 4), [(5, "in_plugin red enter use_plugin", 1)])
    assert.eq(found.keys()[0][1].symbols[0], "getsid")
    assert.contains(str(found.keys()[0][1]), " (red.so)\n")
    assert.eq(stacks("./worker").keys()[0][1].symbols[-4:], ["main.(*worker).step", "main.main", "runtime.main", "runtime.goexit"])

def check_a_debug_file_found_by_build_id():
    """The C library is stripped, and does not export the function that calls main."""
    assert.eq([names for _, names, _ in callers(stacks("./pie", "calls"), 3)], [name + " main __libc_start_call_main" for name in ("first", "second")])

def check_a_nested_pid_namespace():
    assert.eq(callers(stacks("unshare", "--pid", "--fork", "./pie", "calls")), [(1, "first main", 1), (2, "second main", 1)])

def check_unknown_frames_stay_apart():
    found = stacks("./stripped", "calls")
    assert.true(all([name.startswith("stripped+0x") for _, names, _ in callers(found) for name in names.split(" ")]), found)
    assert.eq(len(export.folded({stack: n for (_, stack), n in found.items()}).splitlines()), 2)

OLD_AND_NEW = [(1, "new_a main", 1), (1, "old_a main", 1), (2, "new_b main", 1), (2, "old_b main", 1)]

def check_exec():
    assert.eq(callers(stacks("./old", "calls", "exec", "./new", "calls")), OLD_AND_NEW)

def check_a_process_from_before_the_probe():
    late = attach("tracepoint:syscalls:sys_enter_getsid", lambda ctx: seen[ctx.pid, current.ustack].add(), pid = early.pid)
    early.wait()
    late.detach()
    assert.eq(callers(seen.drain()), OLD_AND_NEW)

def check_a_library_in_the_place_of_another():
    found = stacks("./pie", "borrow", "./red.so", "borrow", "./tan.so")
    names = [name for _, stack in found for name in stack.symbols if name in ("red", "tan")]
    assert.eq(sorted(names), ["red", "tan"])

def check_a_replaced_file():
    run(["cp", "old", "replaced"])
    found = stacks("./replaced", "calls")
    sleep(0.05)  # file times are coarse
    run(["cp", "new", "replaced"])
    assert.eq([names.split("+")[0] for _, names, _ in callers(found)], ["replaced"] * 2)

def check_a_reused_pid():
    for _ in range(5):  # a new thread may take the id first
        first = run(["./old", "calls"], cgroup = group)
        os.write_file("/proc/sys/kernel/ns_last_pid", str(first.pid - 1))
        second = run(["./new", "calls"], cgroup = group)
        assert.eq(callers(seen.drain()), OLD_AND_NEW)
        if second.pid == first.pid:
            return
    fail("the pid was not reused")

check_programs()
check_a_debug_file_found_by_build_id()
check_a_nested_pid_namespace()
check_unknown_frames_stay_apart()
check_exec()
check_a_process_from_before_the_probe()
check_a_library_in_the_place_of_another()
if os.getenv("BPFSH_GUEST"):
    check_a_reused_pid()
else:  # a guest's files carry the host's clock
    check_a_replaced_file()
assert.eq(link.errors, {})
link.detach()
check_whole_stacks()
print("whole and named")
