"""A probe that is refused leaves what it used as it was."""

load("probe_helpers.star", "load_probe")
load("workload.star", "writer")

def too_large(ctx):
    print([str(ctx.arg0 + i, 4096) for i in range(5)])

def check_untouched_by(refuse, message):
    """refuse(use) must fail to load a probe that calls use(ctx)."""
    plain, recent, events = maps.hash(), maps.lru_hash(value = btf.u32), maps.stream()
    keyed, unkeyed = maps.counter(), maps.counter()

    def by_name(ctx):
        plain[current.comm] = current.comm
        recent[current.comm] = 1
        keyed[current.comm] += 1
        unkeyed.add(-1)
        events.emit(name = current.comm)

    def by_number(ctx):
        plain[ctx.arg0] = 2
        recent[ctx.arg0] = 3
        keyed[ctx.arg0] += 4
        unkeyed.add(1 << 63)
        events.emit(number = ctx.arg0)

    assert.fails(lambda: refuse(by_name), message)
    assert.eq([plain.key_type, plain.value_type, recent.key_type, events.type], [None] * 4)
    assert.eq((recent.value_type, keyed.max_entries), (btf.u32, maps.counter().max_entries))

    load_probe(by_number).run([7])
    assert.eq([m.items() for m in (plain, recent, keyed)], [[(7, 2)], [(7, 3)], [(7, 4)]])
    assert.eq((unkeyed.total(), [event.number for event in events.read()]), (1 << 63, [7]))
    assert.eq(recent.evicted, 0)

def test_refused_by_the_compilers_last_pass():
    check_untouched_by(lambda use: load_probe(lambda ctx: (use(ctx), too_large(ctx))[1]), "KiB")

def test_refused_by_the_verifier():
    def refuse(use):
        def probe(ctx):
            use(ctx)
            bpf.get_current_comm(0, 16)

        load_probe(probe)

    check_untouched_by(refuse, "verifier")

def test_refused_for_a_later_hook():
    def refuse(use):
        def probe(ctx):
            use(ctx)
            if ctx.count:
                use(ctx)

        hooks = ["tracepoint:syscalls:sys_enter_write", "rawtracepoint:sched_process_exit"]
        attach(hooks, probe, pid = writer(1).pid)

    check_untouched_by(refuse, "count")

def test_types_from_before_stay():
    m, counts = maps.hash(), maps.counter()

    def use(ctx):
        m[ctx.arg0] = 1
        counts[ctx.arg0] += 1

    load_probe(use).run([7])
    assert.fails(lambda: load_probe(lambda ctx: (use(ctx), too_large(ctx))[1]), "KiB")
    assert.eq((m.items(), counts.items()), ([(7, 1)], [(7, 1)]))

def test_a_refused_write_leaves_a_map_untyped():
    m = maps.hash()
    assert.fails(lambda: m.update({1: 2, "a": 3}), "bad key")
    m["a"] = "b"
    assert.eq(m.items(), [("a", "b")])
