"""Hooks at addresses: watchpoints, and kprobes."""

load("guard.star", "require_guest")

require_guest()

def address_of(symbol):
    line = run(["grep", "-m1", " %s$" % symbol, "/proc/kallsyms"], capture = True).stdout
    return int(line.split()[0], 16)

def count_on(hook, **scope):
    hits = maps.counter()
    attach(hook, lambda ctx: hits.add(1), **scope)
    return hits

def test_a_kernel_variable_is_watched_on_every_cpu():
    seen = maps.stream()

    def on_write(ctx):
        seen.emit(value = cast(ctx.addr, btf.pointer(btf.s32))[0], cpu = current.cpu, ip = ctx.ip)

    before = os.read_file("/proc/sys/kernel/panic").strip()

    def writes_seen_by(hook, **scope):
        link = attach(hook, on_write, **scope)
        for cpu in kernel.cpus:
            run(["sh", "-c", "echo %s > /proc/sys/kernel/panic" % before], cpu = cpu)
        link.detach()
        assert.eq(link.errors, {})
        return seen.read()

    for hook in ["watchpoint:panic_timeout:4", "w:0x%x:4:w" % address_of("panic_timeout")]:
        writes = writes_seen_by(hook)
        assert.eq([(w.cpu, w.value) for w in writes], [(cpu, int(before)) for cpu in kernel.cpus])
        assert.contains(kernel.symbol(writes[0].ip), "proc_dointvec")
    assert.eq(writes_seen_by("watchpoint:panic_timeout:4", pid = os.pid), [])

def waiting(binary):
    """Starts watched.c, and returns it once it has its second thread."""
    child = spawn([binary])
    child.start()
    for _ in range(1000):
        if "Threads:\t2" in os.read_file("/proc/%d/status" % child.pid):
            return child
        sleep(0.05)
    fail("the thread did not start")

def test_a_user_variable_is_watched_in_every_thread_until_exec():
    binary = "/tmp/watched"
    run(["gcc", "-O1", "-no-pie", "-pthread", "tests/testdata/watched.c", "-o", binary])

    # QEMU reports an access to only one of the watchpoints on it, so each has its own process.
    written, accessed, writes = waiting(binary), waiting(binary), maps.counter()

    def on_write(ctx):
        writes[current.tid] += 1

    attach("watchpoint:%s:watched" % binary, on_write, pid = written.pid)
    address = user.var(binary, "watched", btf.s32, pid = accessed.pid).address
    accesses = count_on("watchpoint:0x%x:4:rw" % address, pid = accessed.pid)
    for variable, words in [("large", "has 24 bytes"), ("watched:8", "past the end")]:
        hook = "watchpoint:%s:%s" % (binary, variable)
        assert.fails(lambda: count_on(hook, pid = written.pid), words)
    for child in [written, accessed]:
        run(["sh", "-c", "kill -USR1 %d" % child.pid])
        child.wait()
    assert.eq([count for _, count in writes.items()], [100, 100, 100])
    assert.eq(accesses.total(), 330)

def test_a_variable_of_a_movable_program():
    child, statuses = spawn(["bash", "-c", "(exit 7); (exit 9); true"]), maps.counter()

    def on_write(ctx):
        statuses[cast(ctx.addr, btf.pointer(btf.s32))[0]] += 1

    attach("watchpoint:bash:last_command_exit_value", on_write, pid = child.pid)
    child.wait()
    assert.eq(sorted([status for status, _ in statuses.items()]), [0, 7, 9])

def test_watchpoints_that_cannot_be_are_refused():
    for hook, words in {
        "watchpoint:0x1000:4": "say which with pid=",
        "watchpoint:bash:line_number": "say which with pid=",
        "watchpoint:no_such_thing:4": "has no symbol",
        "watchpoint:runqueues:8": "each CPU has its own",
        "watchpoint:panic_timeout+1:4": "not a multiple",
        "watchpoint:panic_timeout:4:r": "no mode r",
    }.items():
        assert.fails(lambda: count_on(hook), words)
    five = ["watchpoint:0x%x:8" % (0x1000 + 8 * i) for i in range(5)]
    assert.fails(lambda: count_on(five, pid = os.pid), "all in use")
    count_on(five[:4], pid = os.pid)  # the failure left no register taken

def test_probes_at_an_address():
    start = address_of("vfs_write")
    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=3", "count=10", "status=none"])
    asked, written = maps.counter(), maps.counter()
    hook = "kprobe:0x%x" % start
    link = attach([hook, "kprobe:vfs_write"], lambda ctx: asked.add(ctx.count), pid = child.pid)
    attach("kretprobe:0x%x" % start, lambda ctx: written.add(ctx.ret), pid = child.pid)
    executed = count_on("watchpoint:ksys_write:8:x", pid = child.pid)

    # The function starts with ftrace's call, of five bytes, after an endbr64 if it has one.
    places = maps.counter()

    def on_instruction(ctx):
        places[ctx.ip] += 1

    inside = None
    for offset in [5, 9]:
        hook_inside = "kprobe:0x%x" % (start + offset)
        if not inside and not catch(lambda: attach(hook_inside, on_instruction, pid = child.pid))[1]:
            inside = start + offset
    child.wait()
    assert.eq((link.hooks, asked.total(), written.total(), executed.total()), ([hook], 30, 30, 10))
    assert.eq(places.items(), [(inside, 10)])
    assert.true(kernel.has(hook))
    assert.fails(lambda: count_on("kprobe:0x%x" % (start + 1)), "not the start of an instruction")
    assert.fails(lambda: count_on("kretprobe:0x%x" % inside), "bytes into vfs_write")
    assert.fails(lambda: count_on("fentry:0x%x" % inside), "only a kprobe goes there")
    for address in [0x1000, address_of("panic_timeout")]:
        assert.fails(lambda: count_on("kprobe:0x%x" % address), "no function")
