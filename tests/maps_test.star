"""Maps, streams, variables and perf counters, driven by the script and by hand assembly."""

load("workload.star", "writer")

CPUS = len(kernel.possible_cpus)

def leave():
    return [asm.mov(R0, 0), asm.exit()]

def test_hash_reads_like_a_dict():
    m = maps.hash(key = btf.s32, value = btf.u64, name = "demo")
    assert.true(not m)
    m[2] = 20
    m.update({-1: (1 << 64) - 1})
    m.update([(1, 10)])
    assert.eq(m.items(), [(-1, (1 << 64) - 1), (1, 10), (2, 20)])
    assert.eq((len(m), list(m), m.keys(), m.values()[1:]), (3, [-1, 1, 2], [-1, 1, 2], [10, 20]))
    assert.eq((1 in m, 3 in m, m.get(3), m.get(3, 7), m.get(2, 7)), (True, False, None, 7, 20))
    assert.eq((m.pop(-1), m.pop(-1, None)), ((1 << 64) - 1, None))
    assert.eq(dict(m), {1: 10, 2: 20})
    assert.eq(json.decode(json.encode(m)), {"1": 10, "2": 20})
    assert.eq(str(m), '<hash "demo" of s32 to u64 {1: 10, 2: 20}>')
    assert.fails(lambda: m[3], "key 3 not in")
    assert.fails(lambda: m.pop(3), "key 3 is not in")
    m.clear()
    assert.eq(len(m), 0)

def put(m, key, value):
    m[key] = value

def test_bad_entries_are_refused():
    m = maps.hash(key = btf.u8, value = btf.u8, max_entries = 2)
    assert.fails(lambda: put(m, 256, 1), "bad key.*256")
    assert.fails(lambda: put(m, 1, -1), "bad value.*-1")
    assert.fails(lambda: "x" in m, "bad key")
    assert.fails(lambda: m.update([(1, 1), (2, 300)]), "key 2.*300")
    assert.eq(len(m), 0)
    assert.fails(lambda: m.update({1: 1, 2: 2, 3: 3}), "after 2 of 3.*full.*max_entries")
    assert.fails(lambda: maps.hash(max_entries = 0), "max_entries")
    assert.fails(lambda: maps.new("hsah"), "hash")
    assert.fails(lambda: maps.percpu_array(value = btf.array(btf.u8, 40000)), "32768")

def test_closed_map():
    m = maps.hash(key = btf.u32, value = btf.u32)
    m.close()
    m.close()
    for use in (lambda: m[0], lambda: put(m, 0, 0), lambda: 0 in m, lambda: len(m), lambda: m.id, m.items, m.clear, lambda: m.update({})):
        assert.fails(use, "closed")

def test_types_come_from_the_first_write():
    m = maps.hash()
    assert.eq((len(m), m.items(), "a" in m, m.get(1), m.key_type), (0, [], False, None, None))
    assert.fails(lambda: m.id, "no types yet")
    assert.fails(lambda: put(m, 1.5, 1), "key=")
    m["cat", -1] = "one"
    m["ant", 5] = ""
    assert.eq(m.items(), [(("ant", 5), ""), (("cat", -1), "one")])
    assert.fails(lambda: put(m, ("x" * 65, 1), ""), "bad key")

def test_keys_are_in_order():
    numbers = [0, 1, (1 << 62) - 1, 1 << 62, (1 << 63) - 1]
    for t, keys in [
        (btf.s64, [-1 << 63, -1 << 62, -1] + numbers),
        (btf.u64, numbers + [1 << 63, (1 << 64) - 2, (1 << 64) - 1]),
        (btf.string(16), ["", "a", "abcdefgh", "abcdefgh1", "abcdefgh2", "b"]),
    ]:
        m = maps.hash(key = t, value = btf.u8, max_entries = 16)
        m.update({key: 0 for key in reversed(keys)})
        assert.eq(m.keys(), keys)

def test_per_cpu_values():
    pair = btf.struct("pair", {"a": btf.u32, "b": btf.s8, "c": btf.u32})
    for make in (maps.percpu_hash, maps.lru_percpu_hash):
        m = make(key = btf.u32, value = pair, max_entries = 1024)
        m[1] = {"a": (1 << 32) - 1, "b": -1}
        m[2] = [{"c": cpu + 1} for cpu in range(CPUS)]
        assert.eq([r.c for r in m[2]], list(range(1, CPUS + 1)))
        totals = m.totals()
        assert.eq((totals[1].a, totals[1].b, totals[2].c), (CPUS * ((1 << 32) - 1), -CPUS, CPUS * (CPUS + 1) // 2))
    counts = maps.percpu_array(value = btf.u8)
    assert.fails(lambda: put(counts, 0, [1] * (CPUS + 1)), "%d possible CPUs" % CPUS)
    assert.fails(lambda: put(counts[0], 0, 1), "frozen")

def test_per_cpu_lists_are_indexed_by_cpu_id():
    m = maps.percpu_array(value = btf.u32)
    mark = program([
        asm.stx(R10, -4, 0, size = 4),
        asm.ldx(R6, R1, 0),
        asm.map(R1, m),
        asm.mov(R2, R10),
        asm.add(R2, -4),
        asm.call("map_lookup_elem"),
        asm.jeq(R0, 0, "out"),
        asm.stx(R0, 0, R6, size = 4),
        asm.label("out"),
        leave(),
    ], "rawtracepoint")
    for cpu in kernel.cpus:
        mark.run(args = [100 + cpu], cpu = cpu)
    assert.eq(m[0], [100 + cpu if cpu in kernel.cpus else 0 for cpu in kernel.possible_cpus])

def test_arrays():
    m = maps.array(value = btf.s16, max_entries = 3)
    m[2] = -5
    assert.eq((len(m), m.values(), 3 in m, -1 in m, m.get(3, 9)), (3, [0, 0, -5], False, False, 9))
    assert.fails(lambda: m[3], "slot 3 is out of range.*0 to 2")
    assert.fails(lambda: put(m, -1, 0), "slot -1 is out of range")
    assert.fails(lambda: m.pop(0), "cannot be removed")
    assert.true(str(maps.array(value = btf.u8, max_entries = 100)).endswith("19: 0, ... 80 more in .items()}>"))
    m.clear()
    assert.eq(m.values(), [0, 0, 0])

def test_fill():
    m = maps.array(value = btf.u8, max_entries = 20)
    assert.eq(m.fill(["1-3, 2-4", 4, range(19, 9, -3), range(0), [range(10, 15, 2)]], 1), 10)
    assert.eq([slot for slot, v in m.items() if v], [1, 2, 3, 4, 10, 12, 13, 14, 16, 19])
    for slots, message in [("0,5-3", "reversed"), ("0,x", "bad slots"), ("", "bad slots"), ([0, 20], "slot 20"), (range(-1, 3), "slot -1"), (range(1 << 40), "out of range"), (1.5, "float")]:
        assert.fails(lambda: m.fill(slots, 2), message)
    assert.fails(lambda: m.fill("all", 256), "256")
    assert.eq((m[0], m.fill([], 1), m.fill("all", 7), m.values()), (0, 0, 20, [7] * 20))
    assert.fails(lambda: maps.hash().fill(0, 1), "only arrays")

    each = maps.percpu_array(max_entries = 3)
    assert.eq(each.fill("1-2", list(range(CPUS))), 2)
    assert.eq(each.values(), [[0] * CPUS] + [list(range(CPUS))] * 2)

def test_open_reads_the_types_from_the_kernel():
    m = maps.hash(key = btf.string(8), value = btf.struct("point", {"x": btf.s32, "y": btf.s32}), name = "points")
    m["a"] = {"x": -1, "y": 2}
    again = maps.open(m.id)
    m.close()
    assert.eq((again.name, again.kind, again.value_type.name, again["a"].x), ("points", "hash", "point", -1))
    assert.fails(lambda: maps.open((1 << 31) - 2), "no map has the id")
    assert.fails(lambda: again.pin("/proc/points"), "not on a BPF file system")

def test_tail_call():
    jumps = maps.prog_array(4)
    target = program([asm.mov(R0, 42), asm.exit()], "rawtracepoint")
    caller = program([asm.map(R2, jumps), asm.mov(R3, 2), asm.call("tail_call"), leave()], "rawtracepoint")
    assert.eq(jumps.fill("1-2", target), 2)
    assert.eq((caller.run(), jumps.items()), (42, [(1, target.id), (2, target.id)]))
    assert.fails(lambda: put(jumps, 0, 3), "want a program")
    jumps.clear()
    assert.eq(caller.run(), 0)

def test_other_kinds():
    queue = maps.new("queue", value = btf.u32)
    queue.update([(None, 1), (None, 2)])
    assert.eq([queue.pop(None, 0) for _ in range(3)], [1, 2, 0])

    prefix = btf.struct("prefix", {"bits": btf.u32, "address": btf.array(btf.u8, 4)})
    routes = maps.new("lpm_trie", key = prefix, value = btf.u32)
    routes[{"bits": 8, "address": b"\x0a\0\0\0"}] = 7
    assert.eq((routes[{"bits": 32, "address": b"\x0a\1\2\3"}], len(routes)), (7, 1))

    inner = maps.array(value = btf.u32)
    outer = maps.new("array_of_maps", max_entries = 2, inner = inner)
    outer[1] = inner
    assert.eq(outer.items(), [(1, inner.id)])

def test_stack_trace():
    stacks = maps.stack_trace(64)
    stack_id = program([asm.map(R2, stacks), asm.mov(R3, 0), asm.call("get_stackid"), asm.exit()], "rawtracepoint").run()
    assert.eq(stacks.keys(), [stack_id])
    assert.eq([(len(frames), frames[0] >> 63, frames[-1]) for frames in stacks.values()], [(127, 1, 0)])
    stacks.clear()
    assert.eq(len(stacks), 0)

def test_var():
    v = maps.var(-3)
    double = program([asm.map_value(R1, v), asm.ldx(R2, R1, 0), asm.atomic("add", R1, 0, R2), leave()], "rawtracepoint")
    double.run()
    assert.eq(v.value, -6)
    v.value = 50
    double.run()
    assert.eq(v.value, 100)
    for initial in (True, "text", (1 << 64) - 1):
        assert.eq(maps.var(initial).value, initial)
    assert.fails(lambda: maps.var(1 << 64), "18446744073709551616")
    assert.fails(lambda: maps.var(1.5), "float")

def test_a_queue_is_true_until_it_is_empty():
    for kind, order in (("queue", [1, 2]), ("stack", [2, 1])):
        m, popped = maps.new(kind, value = btf.u64), []
        m[None] = 1
        m[None] = 2
        while m:
            popped.append(m.pop(None))
        assert.eq(popped, order)

def sender(events, size = 8):
    """A program that sends its first argument to a stream or a ring buffer."""
    data = [asm.ldx(R6, R1, 0), asm.stx(R10, -8, R6)]
    if events.kind == "ringbuf":
        send = [asm.map(R1, events), asm.mov(R2, R10), asm.add(R2, -8), asm.mov(R3, size), asm.mov(R4, 0), asm.call("ringbuf_output")]
    else:
        send = [asm.map(R2, events), asm.mov32(R3, -1), asm.mov(R4, R10), asm.add(R4, -8), asm.mov(R5, size), asm.call("perf_event_output")]
    return program([data, send, leave()], "rawtracepoint")

def test_streams_keep_order_across_cpus_and_laps():
    for kind in ("ringbuf", "perf"):
        events = maps.stream(btf.s64, size = 1, kind = kind)
        send = sender(events)
        for lap in range(4):
            sent = [-lap * 1000 - n for n in range(90)]
            for n in sent:
                send.run(args = [n], cpu = kernel.cpus[n % len(kernel.cpus)])
            assert.eq(events.read(), sent)
        assert.eq((events.read(), events.lost), ([], 0 if kind == "perf" else None))

def test_a_ring_that_assembly_overfills_does_not_claim_no_loss():
    events = maps.stream(btf.u64, size = 1)
    events.on(None)
    assert.eq(events.lost, 0)
    send = sender(events)
    for n in range(events.size // 8):
        send.run(args = [n])
    assert.lt(len(events.read()), events.size // 8)
    assert.eq(events.lost, None)
    assert.eq(maps.new("ringbuf").stream().lost, None)

def test_a_clock_counter_refuses_to_split_user_from_kernel_time():
    for event in ("cpu-clock:u", "task-clock:k"):
        _, error = catch(lambda: perf.open(event))
        assert.true(error.unsupported)
        assert.contains(error.message, "user and kernel time alike")
    perf.open("cpu-clock:uk").close()
    perf.open("page-faults:u").close()

def test_perf_drops_are_known_without_a_later_record():
    events = maps.stream(btf.u64, size = 1, kind = "perf")
    send, produced = sender(events), events.size // 8
    for n in range(produced):
        send.run(args = [n], cpu = kernel.cpus[-1])
    delivered = len(events.read())
    assert.eq(delivered + events.lost, produced)
    send.run(args = [7], cpu = kernel.cpus[-1])
    assert.eq((events.read(), delivered + events.lost), ([7], produced))

def test_callbacks():
    for kind in ("ringbuf", "perf"):
        events, seen = maps.stream(btf.u64, kind = kind), []
        send = sender(events)

        def on_record(n):
            seen.append(n)
            if n == 1:
                fail("one")
            send.run(args = [n + 10])

        events.on(on_record)
        for n in range(3):
            send.run(args = [n])
        assert.fails(lambda: sleep(0), "one")
        assert.eq(seen, [0, 1])
        events.on(seen.append)
        events.close()
        assert.eq(seen, [0, 1, 2, 10])
        assert.fails(events.read, "closed")

def test_callbacks_may_keep_their_records():
    events, kept = maps.stream(btf.struct("one", {"n": btf.u64})), []
    events.on(lambda *args: kept.append(args))
    send = sender(events)
    for n in range(100):
        send.run(args = [n])
    sleep(0)
    assert.eq([args[0].n for args in kept], list(range(100)))

def test_a_callback_may_close_its_stream():
    for kind in ("ringbuf", "perf"):
        events, seen = maps.stream(btf.u64, kind = kind), []

        def read_the_rest_and_close(n):
            seen.append(n)
            seen.append(events.read())
            events.close()

        events.on(read_the_rest_and_close)
        send = sender(events)
        send.run(args = [1])
        send.run(args = [2])
        sleep(0)
        assert.eq(seen, [1, [2]])

def test_closing_another_stream_in_a_callback_delivers_its_records():
    first, second, seen = maps.stream(btf.u64), maps.stream(btf.u64), []
    first.on(lambda _: second.close())
    second.on(seen.append)
    sender(first).run()
    for n in range(3):
        sender(second).run(args = [n])
    sleep(0)
    assert.eq(seen, [0, 1, 2])

def test_two_readers_of_one_ring_never_get_the_same_record():
    ring, seen = maps.new("ringbuf"), []
    first, second, send = ring.stream(btf.u64), ring.stream(btf.u64), sender(ring)
    first.on(lambda n: seen.extend([n] + second.read()))
    for n in range(5):
        send.run(args = [n])
    sleep(0)
    assert.eq(seen, [0, 1, 2, 3, 4])

def test_a_ring_that_overwrites_is_no_stream():
    # Older kernels refuse the flag itself.
    assert.fails(lambda: maps.new("ringbuf", flags = 1 << 19).stream(), "overwrites its records|does not take these sizes, types or flags")

def test_a_record_is_never_cut_to_fit_its_type():
    for kind in ("ringbuf", "perf"):
        events = maps.stream(btf.u32, kind = kind)
        sender(events, size = 8).run(args = [1 << 32])
        assert.fails(events.read, "and its type has 4")
        assert.eq(events.lost, 1)
        for size in range(1, 9):
            events = maps.stream(btf.array(btf.u8, size), size = 1, kind = kind)
            sender(events, size = size).run()
            assert.eq(len(events.read()), 1)

def test_record_sizes():
    raw = maps.stream()
    sender(raw, size = 3).run(args = [0x636261])
    assert.eq(raw.read(), [b"abc"])
    typed = maps.stream(btf.u64)
    sender(typed, size = 3).run(args = [0])
    assert.fails(typed.read, "record of 3 bytes, and its type has 8")
    assert.eq(typed.lost, 1)
    assert.fails(lambda: maps.stream(kind = "pipe"), "ringbuf")

def test_perf_counter_follows_a_process():
    cpu = kernel.cpus[-1]
    child = writer(1, size = 1 << 20, cpu = cpu)
    faults = perf.open("page-faults", pid = child.pid)
    here = perf.open("page-faults", pid = child.pid, cpus = [cpu])
    elsewhere = [perf.open("page-faults", pid = child.pid, cpus = [other]) for other in kernel.cpus[:-1]]
    child.wait()
    reading = faults.read()
    assert.gt(reading.value, 0)
    assert.eq((reading.scaled, here.read().value, sum([c.read().scaled for c in elsewhere])), (reading.value, reading.value, 0))
    assert.fails(lambda: program([asm.map(R1, faults), leave()], "rawtracepoint"), "pid=")
    faults.close()
    assert.fails(faults.read, "closed")

def test_programs_read_a_perf_counter():
    clock, by_hand = perf.open("cpu-clock"), maps.perf_event_array()
    by_hand.fill(kernel.cpus, clock)
    out = maps.var(0)
    for events in (clock, by_hand):
        read = program([asm.map(R1, events), asm.mov32(R2, -1), asm.call("perf_event_read"), asm.map_value(R1, out), asm.stx(R1, 0, R0), leave()], "rawtracepoint")
        for cpu in kernel.cpus:
            read.run(cpu = cpu)
            assert.true(0 < out.value and out.value <= clock.read().value)

def test_bad_perf_counters():
    assert.fails(lambda: perf.open("page-fault"), "did you mean page-faults")
    assert.fails(lambda: perf.open("cs", cpus = [8000]), "CPU 8000 is not online")
    assert.fails(lambda: perf.open("cs", pid = 1 << 30), "no process with pid 1073741824")
    assert.fails(lambda: perf.open("cs", cgroup = "/no/such/group"), "no cgroup")

def test_reading_spans_many_batches():
    m = maps.hash(key = btf.s32, value = btf.string(4096), max_entries = 1100)
    want = [(key, str(key)) for key in range(-550, 550)]
    m.update(dict(want))
    assert.eq(m.items(), want)
    assert.eq(m.values(), [value for _, value in want])
    m.clear()
    assert.eq(m.items(), [])

def test_keys_that_share_a_rank_are_in_order():
    for kind, keys in [
        (btf.u64, [(1 << 63) + i for i in range(600)]),
        (btf.string(16), ["same start %d" % (100 + i) for i in range(600)]),
    ]:
        m = maps.hash(key = kind, value = btf.u8)
        m.update({key: 1 for key in keys})
        assert.eq(m.keys(), keys)
        assert.eq(m.items(), [(key, 1) for key in keys])
