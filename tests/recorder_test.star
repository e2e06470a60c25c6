"""Streams that overwrite, and the perf buffers of compiled probes."""

def emitter(events):
    prog = program(lambda ctx: events.emit(ctx.arg0), "rawtracepoint")

    def send(numbers, cpus = kernel.cpus):
        for n in numbers:
            prog.run(args = [n], cpu = cpus[n % len(cpus)])

    return send

def test_a_recorder_with_room_keeps_everything():
    last = maps.stream(overwrite = True)
    send = emitter(last)
    assert.eq((last.kind, last.read(), last.overwritten), ("perf", [], 0))
    for start in range(0, 150, 50):
        send(range(start, start + 50))
        assert.eq(last.read(), list(range(start, start + 50)))
    assert.eq((last.read(), last.overwritten, last.lost), ([], 0, 0))

def test_a_recorder_keeps_the_newest_without_gaps():
    last, made, delivered = maps.stream(overwrite = True, size = 1), 0, 0
    send = emitter(last)
    many = last.size // 16
    for _ in range(3):
        # The first CPU has room for its few records, but they are older than some that are gone.
        send(range(made, made + 5), kernel.cpus[:1])
        send(range(made + 5, made + many), kernel.cpus[-1:])
        send(range(made + many, made + many + 10))
        made += many + 10
        overwritten, kept = last.overwritten, last.read()
        delivered += len(kept)
        assert.ge(len(kept), last.size // 32 - 1)
        assert.eq(kept, list(range(made - len(kept), made)))
        assert.eq((delivered + overwritten, last.overwritten, last.lost), (made, overwritten, 0))

def test_reading_a_busy_recorder_loses_nothing():
    last, calls, kept = maps.stream(overwrite = True, size = 1), maps.var(0), []

    def note(ctx):
        calls.value += 1
        last.emit(calls.value)

    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "status=none"])
    attach("rawtracepoint:sys_enter", note, pid = child.pid)
    child.start()
    while len(kept) < 1000:
        batch = last.read()
        assert.eq(batch, list(range(batch[0], batch[-1] + 1)) if batch else [])
        kept += batch
    child.kill()
    catch(child.wait)
    kept += last.read()
    assert.eq(kept, sorted(set(kept)))
    assert.eq((len(kept) + last.overwritten, last.lost), (calls.value, 0))

def test_what_a_recorder_refuses():
    last = maps.stream(overwrite = True)
    assert.fails(lambda: last.on(print), "has no callback")
    by_hand = [asm.map(R1, last), asm.mov(R0, 0), asm.exit()]
    assert.fails(lambda: program(by_hand, "rawtracepoint"), "only emit in a compiled probe")
    assert.fails(lambda: maps.stream(kind = "ringbuf", overwrite = True), "can overwrite")
    last.close()
    assert.fails(lambda: last.overwritten, "closed")

def test_perf_records_of_probes_and_assembly_merge_by_time():
    events = maps.stream(btf.u64, size = 1, kind = "perf")
    by_hand = program([
        asm.ldx(R6, R1, 0),
        asm.stx(R10, -8, R6),
        asm.map(R2, events),
        asm.mov32(R3, -1),
        asm.mov(R4, R10),
        asm.add(R4, -8),
        asm.mov(R5, 8),
        asm.call("perf_event_output"),
        asm.mov(R0, 0),
        asm.exit(),
    ], "rawtracepoint")
    compiled = program(lambda ctx: events.emit(ctx.arg0), "rawtracepoint")

    def send(count, cpus):
        for n in range(count):
            prog = compiled if n % 3 else by_hand
            prog.run(args = [n], cpu = cpus[n % len(cpus)])

    for _ in range(2):
        send(60, kernel.cpus)
        assert.eq(events.read(), list(range(60)))
    flood = events.size // 8  # too many for the buffers of either
    send(flood, kernel.cpus[:1])
    assert.eq(len(events.read()) + events.lost, flood)
    assert.gt(events.lost, 0)

def test_perf_records_of_any_size_arrive_whole():
    for size in [1, 4, 5, 12, 300, 1000]:
        record = btf.array(btf.u8, size)
        source = maps.array(value = record, max_entries = 1)
        source[0] = bytes([n % 251 + 1 for n in range(size)])
        events = maps.stream(record, size = 1, kind = "perf")
        program(lambda ctx: events.emit(source[0]), "rawtracepoint").run()
        assert.eq(events.read(), [source[0]])
