"""Records of any length, slots that probes share out, and timelines."""

def test_write_sends_a_part_of_a_buffer():
    records = maps.stream(size = 4096)
    sent = maps.counter()

    def probe(ctx):
        words = bpf.buffer(btf.array(btf.u64, 2))
        words[0] = 0x636261
        sent[records.write(words, ctx.arg0)] += 1

    prog = program(probe, "rawtracepoint")
    for size in (3, 1, 99):
        prog.run([size])
    assert.eq(records.read(), records_of(3, 1, 16))
    assert.eq(prog.errors.values(), [1])
    for _ in range(300):
        prog.run([8])
    assert.eq((sent[True], sent[False]), (3 + len(records.read()), records.lost))
    assert.gt(records.lost, 0)

def records_of(*sizes):
    return [btf.array(btf.u64, 2).pack([0x636261, 0])[:size] for size in sizes]

def test_fetching_gives_the_value_before():
    slots, seen = maps.array(value = btf.u32, max_entries = 2), maps.stream()

    def probe(ctx):
        seen.emit(sum = slots.fetch_add(0, 5), bits = slots.fetch_or(ctx.arg0, ctx.arg1))

    prog = program(probe, "rawtracepoint")
    for index, bits in [(1, 1), (1, 4), (2, 8)]:
        prog.run([index, bits])
    assert.eq([(each.sum, each.bits) for each in seen.read()], [(0, 0), (5, 1), (10, 0)])
    assert.eq(slots.values(), [15, 5])
    assert.eq(prog.errors.values(), [1])

def test_timeline_takes_records_structs_and_dicts():
    spans = maps.stream()
    program(lambda: spans.emit(name = "a", start = 1000, end = 3000, fd = 4), "rawtracepoint").run()
    others = [
        struct(name = "b", start = 2000, duration = 5),
        dict(name = "c", start = 9000, value = 2),
    ]
    events = json.decode(export.timeline(spans.read() + others))["traceEvents"]
    assert.eq(
        [(each["ph"], each["ts"], each.get("dur"), each.get("args")) for each in events],
        [("X", 0, 2, {"fd": 4}), ("X", 1, 0.005, None), ("C", 8, None, {"value": 2})],
    )

def test_timeline_names_a_bad_event():
    for event, message in [
        ({"name": "a"}, "event 0: it needs a name and a start"),
        ({"name": "a", "start": 5, "end": 4}, "ends before it starts"),
        ({"name": "a", "start": 1.5}, "its start is 1.5"),
        ("text", "got string"),
    ]:
        assert.fails(lambda: export.timeline([event]), message)
