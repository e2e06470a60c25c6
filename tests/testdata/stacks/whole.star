"""Checks that user stacks are whole without frame pointers. It is part of checks.star."""

group = cgroup.create("bpfsh-whole-%d" % os.pid)
seen = maps.counter()

def count(ctx):
    seen[current.ustack] += 1

SYMBOLS = [line.split() for line in os.read_file("whole.symbols").splitlines()]
SIZES = {fields[0]: int(fields[3]) for fields in SYMBOLS if len(fields) == 4}
OWN = set(SIZES) | set(["enter", "bare"])

def path(stack):
    """Returns the frames that the test's own code has, and any mark."""
    return " ".join([name for name in stack.symbols if name in OWN or name.startswith("[broken")])

def paths(*command):
    run(list(command), cgroup = group)
    return sorted([(path(stack), n) for stack, n in seen.drain().items()])

def paths_at(hook, *command):
    child = spawn(list(command))
    probe = attach(hook, count, pid = child.pid)
    child.wait()
    probe.detach()
    found = seen.drain()
    assert.eq((probe.errors, [str(stack) for stack in found if stack.broken]), ({}, []))
    return found

def check_native_code():
    for command, want in [
        (["sort"], "mark compare sorts main _start"),
        (["signal", "0"], "mark handler raises main _start"),
        (["signal", "1"], "mark handler raises main _start"),
        (["thread"], "mark in_thread"),
        (["uretprobe"], "mark under_probe return_probed probes_a_return main _start"),
        (["descend", "400"], "mark " + "descends " * 401 + "main _start"),
    ]:
        assert.eq(paths("./whole", *command), [(want, 1)])
    assert.eq(paths("./whole", "realign"), [("mark use realigns main _start", 1)] * 2)
    assert.eq(paths("./whole", "generate"), [("mark from_generated generates main _start", 1)])

def check_every_instruction():
    hooks = ["uprobe:./whole:stepped+%d" % offset for offset in range(SIZES["stepped"])]
    nothing = [asm.mov(R0, 0), asm.exit()]
    starts = [hook for hook in hooks if not catch(lambda: attach(hook, nothing, pid = os.pid).detach())[1]]
    found = paths_at(starts, "./whole", "step")
    assert.gt(len(found), 8)
    assert.eq(set([path(stack) for stack in found]), set(["stepped main _start"]))

def check_other_hooks():
    for hook, case, want in [
        ("uretprobe:./whole:compare", "sort", "sorts main _start"),
        ("tracepoint:syscalls:sys_enter_clock_gettime", "vdso", "asks_the_vdso main _start"),
        ("tracepoint:syscalls:sys_enter_rt_sigreturn", "signal", "raises main _start"),
        ("rawtracepoint:sched_process_fork", "thread", "starts_a_thread main _start"),
    ] + ([
        ("kprobe:find_task_by_vpid", "sort", "mark compare sorts main _start"),
        ("fexit:find_task_by_vpid", "sort", "mark compare sorts main _start"),
    ] if os.getenv("BPFSH_GUEST") else []):
        assert.eq([(path(stack), n) for stack, n in paths_at(hook, "./whole", case).items()], [(want, 1)])

def check_every_system_call_and_fault():
    """They start in the dynamic linker, and the faults also come from the PLT and the lazy binder."""
    for hook in ["rawtracepoint:sys_enter", "software:page-faults:1"]:
        found = paths_at(hook, "./whole", "open", "./bare.so")
        assert.gt(len(found), 10)
        assert.eq([stack for stack in found if stack.broken], [])

def check_files_that_come_later():
    """Nothing foretells these files, so their first stacks wait for their tables."""
    assert.eq(paths("sh", "-c", "./unforeseen sort"), [("mark compare sorts main _start", 1)])
    plain = maps.hash()

    def count_plainly(ctx):
        plain[current.ustack] += 1

    probe = attach("tracepoint:syscalls:sys_enter_getsid", count_plainly, cgroup = group)
    run(["./whole", "open", "./unforeseen.so"], cgroup = group)
    probe.detach()
    stack = seen.keys()[0]
    assert.eq((plain.items(), len(plain), plain[stack]), ([(stack, 100)], 1, 100))
    assert.gt(plain.max_entries, 65535)
    plain[stack] = 7
    assert.eq((plain.pop(stack), len(plain)), (7, 0))
    assert.eq([(path(stack), seen[stack]) for stack in seen], [("mark in_plugin bare enter opens main _start", 100)])
    seen.drain()

def check_a_uretprobe_in_a_stack_that_waits():
    want = "mark under_probe return_probed probes_a_return main _start"
    run(["sh", "-c", "./unforeseen_return uretprobe"], cgroup = group)
    run(["./whole", "uretprobe"], cgroup = group)
    found = seen.drain()
    assert.eq([path(stack) for stack in found], [want] * 2)
    assert.eq(len(set([len(stack.addresses) for stack in found])), 1)

def check_a_program_that_is_touched_as_it_runs():
    run(["cp", "whole", "touched"])
    run(["./touched", "touch"], cgroup = group)
    run(["./whole", "sort"], cgroup = group)
    touched, untouched = seen.drain().keys()
    assert.eq((touched.broken, untouched.broken), (None, None))
    assert.eq(len(touched.addresses), len(untouched.addresses))

def check_go():
    run(["./cgo"], cgroup = group)
    wanted = lambda name: name.startswith("main.") or name in ("in_c", "runtime.goexit", "runtime.sigpanic") or name.startswith("[broken")
    assert.eq(sorted([" ".join([name for name in stack.symbols if wanted(name)]) for stack in seen.drain()]), [
        "in_c main._Cfunc_in_c main.main runtime.goexit",
        "main.mark main.calledBack in_c main._Cfunc_in_c main.main runtime.goexit",
        "main.mark main.recovers.func1 runtime.sigpanic main.faults main.recovers main.main runtime.goexit",
    ])
    found = paths_at("uprobe:./cgo:main.frameless", "./cgo")
    assert.eq([stack.symbols for stack in found], [["main.frameless", "main.main", "runtime.main", "runtime.goexit"]])

def check_the_start_of_a_go_thread():
    """Both threads return from clone, and the new one makes another call before it has a frame."""
    found = paths_at(["tracepoint:syscalls:sys_exit_clone", "tracepoint:syscalls:sys_exit_gettid"], "./worker")
    in_clone = [stack.symbols for stack in found if stack.symbols[0] == "runtime.clone"]
    assert.contains(in_clone, ["runtime.clone"])
    assert.true(any(["runtime.newm" in names for names in in_clone]), in_clone)

def check_the_innermost_frames():
    tops, child = maps.counter(), spawn(["./whole", "descend", "600"])
    probe = attach("uprobe:./whole:mark", lambda ctx: tops[current.ustack_top(2)].add(), pid = child.pid)
    child.wait()
    assert.eq(([stack.symbols for stack in tops], probe.errors), ([["mark", "descends"]], {}))

def check_many_stacks():
    levels = 10 if os.getenv("BPFSH_GUEST") else 15
    run(["./whole", "branch", str(levels)], cgroup = group)
    found = seen.drain()
    assert.eq((len(found), set(found.values()), seen.lost), (1 << levels, set([1]), 0))
    assert.eq(len(set([tuple(stack.addresses) for stack in found])), 1 << levels)

def check_a_long_session():
    """Stacks that are drained are forgotten, and those that a map holds are not."""
    first = maps.hash()

    def keep(ctx):
        first[ctx.pid] = current.ustack

    child = spawn(["./whole", "sort"])
    attach("tracepoint:syscalls:sys_enter_getsid", keep, pid = child.pid)
    child.wait()
    for _ in range(5):
        run(["./whole", "branch", "15"], cgroup = group)
        sleep(0.06)
        assert.eq(set([stack.broken for stack in seen.drain()]), set([None]))
    assert.eq(path(first[1]), "mark compare sorts main _start")

def check_broken_stacks(link):
    assert.eq(link.errors, {})
    for command, frames, reason in [
        (["smash"], ["mark", "smashes"], "bad or unreadable return address"),
        (["undescribed"], ["mark", "undescribed"], "no unwind information or frame pointer"),
        (["descend", "600"], ["mark"] + ["descends"] * 510, "more than 512 frames"),
    ]:
        run(["./whole"] + command, cgroup = group)
        stack = seen.drain().keys()[0]
        assert.eq((stack.symbols[1:], stack.broken), (frames + ["[broken: %s]" % reason], reason))
        assert.eq([n for what, n in link.errors.items() if reason in what], [1])

def check_whole_stacks():
    link = attach("tracepoint:syscalls:sys_enter_getsid", count, cgroup = group)
    check_native_code()
    check_every_instruction()
    check_other_hooks()
    check_every_system_call_and_fault()
    check_files_that_come_later()
    check_a_uretprobe_in_a_stack_that_waits()
    check_go()
    check_the_start_of_a_go_thread()
    check_the_innermost_frames()
    check_many_stacks()
    if not os.getenv("BPFSH_GUEST"):
        check_a_long_session()
        check_a_program_that_is_touched_as_it_runs()
    check_broken_stacks(link)
