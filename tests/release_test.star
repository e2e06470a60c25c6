"""What nothing holds any more is released, and all else stays."""

HOOK = "rawtracepoint:task_rename"
RETURN = [asm.mov(R0, 0), asm.exit()]

def descriptors():
    return len(run(["ls", "/proc/%d/fd" % os.pid], capture = True).stdout.split())

def churn():
    """Makes enough values for the session to look for those that nothing holds."""
    for _ in range(40):
        maps.counter()

def recording(seen):
    """Returns a program, which alone holds a stream that appends to `seen`."""
    events = maps.stream(size = 4096)
    events.on(lambda event: seen.append(event.n))
    return program(lambda ctx: events.emit(n = ctx.arg0), "rawtracepoint")

def tail_caller(jumps):
    code = [asm.map(R2, jumps), asm.mov(R3, 0), asm.call("tail_call")]
    return program(code + RETURN, "rawtracepoint")

def one_of_each():
    sizes, last, limit = maps.hist(max_entries = 4), maps.hash(max_entries = 4), maps.var(1)
    events, jumps = maps.stream(size = 4096), maps.prog_array(1)
    events.on(lambda event: len(last) + events.lost)
    perf.open("cpu-clock", pid = os.pid)

    def probe(ctx):
        sizes[ctx.arg0].add(limit.value)
        last[0] = ctx.arg0
        events.emit(n = 1)
        printf("%d\n", limit.value)

    jumps[0] = program(probe, "rawtracepoint")

def test_a_loop_keeps_only_its_last_few():
    one_of_each()
    churn()
    before = descriptors()
    for _ in range(8):
        one_of_each()
    churn()

    # A listing may or may not catch the few descriptors that its own run holds.
    assert.lt(descriptors(), before + 8)

def test_a_detached_link_holds_no_map():
    def attach_and_detach():
        last = maps.array(value = btf.u64, max_entries = 1)

        def probe(ctx):
            last[0] = 1

        link = attach(HOOK, probe, pid = os.pid)
        link.detach()
        return link

    before = descriptors()
    detached = [attach_and_detach() for _ in range(8)]
    churn()
    assert.lt(descriptors(), before + len(detached))

def test_containers_closures_and_methods_hold():
    def filled():
        m = maps.hash(max_entries = 4)
        m[1] = 7
        return m

    def enclosed(m):
        return lambda: m[1]

    nested, closure, method = {"a": [struct(m = filled())]}, enclosed(filled()), filled().get
    code = [asm.map(R1, filled())] + RETURN
    operands = [filled(), churn()]
    assert.eq((nested["a"][0].m[1], closure(), method(1), operands[0][1]), (7, 7, 7, 7))
    assert.eq(program(code, "rawtracepoint").run(), 0)

def test_a_live_probe_holds_its_stream():
    seen = []
    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=5", "status=none"])

    def trace():
        events = maps.stream(size = 4096)
        events.on(seen.append)
        attach("tracepoint:syscalls:sys_enter_write", lambda ctx: events.emit(n = 1), pid = child.pid)

    trace()
    churn()
    child.wait()
    assert.eq(len(seen), 5)

def test_queued_records_reach_a_callback_that_nothing_holds():
    seen = []
    for n in range(3):
        recording(seen).run([n])
    churn()
    sleep(0)
    assert.eq(seen, [0, 1, 2])

def test_a_prog_array_holds_its_programs():
    seen = []

    def chain(put):
        jumps = maps.prog_array(2)
        put(jumps)
        return tail_caller(jumps)

    def fill_then_replace_another(jumps):
        jumps.fill("all", recording(seen))
        jumps[1] = program(RETURN, "rawtracepoint")

    def put_and_close(jumps):
        callee = recording(seen)
        jumps[0] = callee
        callee.close()

    ways = [lambda jumps: jumps.update({0: recording(seen)}), fill_then_replace_another, put_and_close]
    callers = [chain(put) for put in ways]
    churn()
    for n, caller in enumerate(callers):
        caller.run([n])
    sleep(0)
    assert.eq(seen, [0, 1, 2])

def test_a_second_handle_and_instructions_hold_the_maps():
    seen = []

    def reopened():
        original = recording(seen)
        return kernel.program(original.id)

    again, code = reopened(), recording(seen).instructions
    churn()
    again.run([1])
    program(code, "rawtracepoint").run([2])
    sleep(0)
    assert.eq(seen, [1, 2])

def test_links_lists_what_is_attached():
    assert.eq(links(), [])
    first = attach(HOOK, RETURN, pid = os.pid)
    attach("rawtracepoint:sched_process_exec", RETURN, pid = os.pid)
    churn()
    assert.eq([link.hooks for link in links()], [[HOOK], ["rawtracepoint:sched_process_exec"]])
    assert.true(links()[0] == first)
    first.detach()
    links()[0].detach()
    assert.eq(links(), [])
