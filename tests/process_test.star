"""Children: spawn, run and waiting for them."""

def stat(pid):
    """Returns a process's name and state, or None if it has gone."""
    text, error = catch(lambda: os.read_file("/proc/%s/stat" % pid))
    return None if error else (text[text.index("(") + 1:text.rindex(")")], text[text.rindex(")") + 2])

def await_end(pid):
    for tick in every(0.01):
        found = stat(pid)
        if not found or found[1] == "Z":
            return
        assert.lt(tick.elapsed, 20, "process %s is still there" % pid)

def first_line(child):
    for tick in every(0.01):
        if "\n" in child.stdout:
            return child.stdout.split("\n")[0]
        assert.lt(tick.elapsed, 20, "no output")

def test_a_child_is_held_after_exec():
    child = spawn(["sh", "-c", "echo $$"], capture = True)
    sleep(0.05)
    assert.eq(stat(child.pid), ("sh", "t"))
    assert.eq((child.status, child.stdout), (None, ""))
    assert.contains(str(child), "held")
    assert.eq(child.wait().stdout, "%d\n" % child.pid)
    assert.eq((child.status, child.signal, stat(child.pid)), (0, None, None))
    assert.eq(child.start().wait().status, 0)

def test_a_started_child_is_no_longer_traced():
    assert.contains(spawn(["cat", "/proc/self/status"], capture = True).wait().stdout, "TracerPid:\t0\n")

def test_status_and_output():
    result = run(["sh", "-c", "echo out; echo err >&2; exit 7"], capture = True, check = False)
    assert.eq((result.status, result.stdout, result.stderr), (7, "out\n", "err\n"))
    assert.eq(run(["true"]).stdout, None)
    assert.fails(lambda: run(["sh", "-c", "echo why >&2; exit 7"], capture = True), r"(?s)sh exited with status 7.*\nwhy")

def test_all_of_a_long_output_arrives():
    assert.eq(len(run(["dd", "if=/dev/zero", "bs=65536", "count=32", "status=none"], capture = True).stdout), 2 << 20)

def test_a_signal_is_named():
    child = spawn(["sh", "-c", "kill -TERM $$"])
    assert.fails(child.wait, "sh was killed by SIGTERM")
    assert.eq((child.status, child.signal), (143, "SIGTERM"))

def test_kill():
    for child in [spawn(["sleep", "600"]), spawn(["sleep", "600"]).start()]:
        child.kill()
        child.kill()
        assert.eq((child.status, child.signal, stat(child.pid)), (137, "SIGKILL", None))
        assert.eq(child.wait(check = False).status, 137)

def test_a_held_child_that_is_killed_from_outside():
    child = spawn(["true"])
    run(["sh", "-c", "kill -KILL %d" % child.pid])
    assert.eq(child.wait(check = False).signal, "SIGKILL")

def test_kill_reaches_grandchildren():
    child = spawn(["sh", "-c", "sleep 600 & echo $!; wait"], capture = True).start()
    grandchild = first_line(child)
    child.kill()
    await_end(grandchild)

def test_a_background_grandchild_does_not_hold_up_run():
    child = run(["sh", "-c", "sleep 600 & echo $!"], capture = True)
    grandchild = child.stdout.strip()
    assert.ne(stat(grandchild)[1], "Z")
    child.kill()
    await_end(grandchild)

def test_finished_children_leave_no_descriptors():
    def descriptors():
        return len(run(["ls", "/proc/%d/fd" % os.pid], capture = True).stdout.split())

    before = descriptors()
    for _ in range(10):
        spawn(["true"], capture = True).wait()

    # A listing may or may not catch the few that its own run holds.
    assert.lt(descriptors(), before + 10)

def test_arguments_never_meet_a_shell():
    assert.eq(run(["echo", "$HOME; *", 5], capture = True).stdout, "$HOME; * 5\n")

def test_env_changes_the_inherited_environment():
    script = 'echo "$A ${HOME-unset} $PATH"'
    assert.eq(run(["sh", "-c", script], env = {"A": "1", "HOME": None}, capture = True).stdout, "1 unset %s\n" % os.getenv("PATH"))

def test_cpu():
    # The allowed list may name CPUs that are offline.
    last_allowed = int(os.read_file("/proc/self/status").split("Cpus_allowed_list:")[1].split()[0].replace("-", ",").split(",")[-1])
    cpu = max([online for online in kernel.cpus if online <= last_allowed])
    for choice in [cpu, [cpu]]:
        assert.contains(run(["cat", "/proc/self/status"], cpu = choice, capture = True).stdout, "Cpus_allowed_list:\t%d\n" % cpu)
    assert.fails(lambda: spawn(["true"], cpu = [cpu, 1000]), "CPU 1000 is not online")
    assert.fails(lambda: spawn(["true"], cpu = -1), "CPU -1 is not online")

def test_cgroup():
    mounts = [line.split()[1] for line in os.read_file("/proc/mounts").splitlines() if line.split()[2].startswith("cgroup")]
    root = [mount for mount in mounts if catch(lambda: cgroup.open(mount))[0]][0]
    name = "/bpfsh-process-test-%d" % os.pid
    run(["mkdir", root + name])
    child, error = catch(lambda: run(["cat", "/proc/self/cgroup"], cgroup = root + name, capture = True))
    run(["rmdir", root + name])
    assert.eq(error, None)
    assert.contains(child.stdout, name + "\n")

def test_wait_until_a_child_ends():
    child = spawn(["sh", "-c", "exit 3"])
    wait(until = child)
    assert.eq(child.status, 3)
    slow = spawn(["sleep", "600"])
    wait(0.01, until = slow)
    assert.eq(slow.status, None)

def test_wait_until_a_pid_ends():
    child = spawn(["sleep", "600"])
    wait(0.01, until = child)
    ticks = []
    for tick in every(0.01, until = child.pid):
        ticks.append(tick.last)
        if tick.count == 2:
            run(["sh", "-c", "kill %d" % child.pid])
    assert.eq((ticks[:2], ticks[-1]), ([False, False], True))
    assert.fails(lambda: wait(until = 1 << 30), "no process with pid")

def test_every_ends_with_one_last_tick():
    child = spawn(["true"])
    assert.eq([(tick.count, tick.last, child.status) for tick in every(600, until = child)], [(1, True, 0)])

def test_bad_commands():
    assert.fails(lambda: run("ls -l"), "want a list")
    assert.fails(lambda: run([]), "empty")
    assert.fails(lambda: run(["echo", None]), "element 1: got NoneType")
    assert.fails(lambda: run(["echo", "a\x00"]), "NUL")
    assert.fails(lambda: spawn(["bpfsh-no-such-program"]), r'cannot run "bpfsh-no-such-program": .*not found in \$PATH')
    assert.fails(lambda: spawn(["/dev/null"]), "permission denied")
    assert.fails(lambda: run(["true"], env = {"A=": "1"}), "not the name of a variable")
    assert.fails(lambda: run(["true"], env = {"A": 1}), "got int")

def emitter(events):
    """Instructions that send one record to a ring buffer."""
    return [
        asm.stx(R10, -8, 1),
        asm.map(R1, events),
        asm.mov(R2, R10),
        asm.add(R2, -8),
        asm.mov(R3, 8),
        asm.mov(R4, 0),
        asm.call("ringbuf_output"),
        asm.mov(R0, 0),
        asm.exit(),
    ]

def traced_writer(hook, callback):
    """Returns a held child that makes 1000 writes, and has each event of `hook` in it reach `callback`."""
    events = maps.stream(btf.u64, size = 1 << 16, kind = "ringbuf")
    events.on(callback)
    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=1000", "status=none"])
    attach(hook, emitter(events), pid = child.pid)
    return child

def test_every_wait_delivers_exactly_the_programs_events():
    for finish in [lambda c: c.wait(), lambda c: wait(until = c), lambda c: list(every(0.01, until = c))]:
        seen = []
        finish(traced_writer("tracepoint:syscalls:sys_enter_write", seen.append))
        assert.eq(len(seen), 1000)

def test_no_part_of_exec_is_seen():
    seen = []
    traced_writer(["tracepoint:syscalls:sys_exit_execve", "rawtracepoint:sched_process_exec", "rawtracepoint:signal_deliver"], seen.append).wait()
    assert.eq(seen, [])

def test_a_failed_callback_ends_every_with_its_error():
    ticks = []
    child = traced_writer("rawtracepoint:sched_process_exit", lambda _: fail("from the callback"))

    def loop():
        for tick in every(600, until = child):
            ticks.append(tick)

    assert.fails(loop, "^fail: from the callback$")
    assert.eq(ticks, [])

def test_a_child_gets_a_signal_by_name_or_number():
    for signal, name in (("SIGTERM", "SIGTERM"), ("usr1", "SIGUSR1"), (names.signal.SIGALRM, "SIGALRM")):
        child = spawn(["sleep", "60"], capture = True).start()
        child.kill(signal)
        assert.eq(child.wait(check = False).signal, name)
        child.kill(signal)
    held = spawn(["sleep", "60"], capture = True)
    held.kill("SIGTERM")
    assert.eq(held.wait(check = False).signal, "SIGTERM")
    for bad in (0, 65, "SIGNOPE", "", 1.5):
        assert.contains(catch(lambda: held.kill(bad))[1].message, "is not a signal")

def test_a_child_has_its_own_directory():
    assert.eq(run(["pwd", "-P"], cwd = "/proc/sys", capture = True).stdout, "/proc/sys\n")
    assert.eq(spawn(["bin/echo", "found"], cwd = "/usr", capture = True).wait().stdout, "found\n")
    assert.contains(catch(lambda: run(["true"], cwd = "/nonexistent"))[1].message, "in /nonexistent")
    assert.contains(catch(lambda: run(["true"], cwd = "/etc/passwd"))[1].message, "not a directory")

def test_a_child_reads_the_input_that_it_is_given():
    assert.eq(run(["wc", "-c"], stdin = "x" * 1000000, capture = True).stdout, "1000000\n")
    assert.eq(spawn(["cat"], stdin = b"a\0b", capture = True).wait().stdout, "a\0b")
    assert.eq(run(["cat"], stdin = "", capture = True).stdout, "")
