def feeder(probe):
    prog = program(probe, "rawtracepoint")
    return lambda *args: prog.run(args = list(args))

def serve(metrics, **options):
    return export.prometheus(metrics, listen = "127.0.0.1:0", **options)

def samples(exporter, prefix):
    """The series whose names start with prefix, as a dict of ints."""
    pairs = [line.rsplit(" ", 1) for line in exporter.text().splitlines() if line.startswith(prefix)]
    assert.eq(len(dict(pairs)), len(pairs))
    return {series: int(float(value)) for series, value in pairs}

def test_counters_survive_drains_and_closing():
    c = maps.counter()
    exporter = serve({"calls_total": c}, labels = {"calls_total": ["a", "b"]})
    feed = feeder(lambda ctx: c[ctx.arg0, ctx.arg1].add(5))
    feed(1, 2)
    assert.eq(c.drain(), {(1, 2): 5})
    feed(1, 2)
    feed(3, 4)
    want = {'calls_total{a="1",b="2"}': 10, 'calls_total{a="3",b="4"}': 5}
    assert.eq(samples(exporter, "calls"), want)
    assert.eq(c.total(), 10)
    c.close()
    assert.eq(samples(exporter, "calls"), want)

def test_the_name_tells_a_counter_from_a_gauge():
    c = maps.counter()
    feed = feeder(lambda ctx: c.add(-2))
    exporter = serve({"open": c, "open_total": maps.counter()}, help = {"open": "Two\nlines \\"})
    assert.eq(samples(exporter, "open"), {"open": 0})
    feed()
    assert.contains(exporter.text(), "# HELP open Two\\\\nlines \\\\\n# TYPE open gauge\nopen -2\n")
    assert.contains(exporter.text(), "# TYPE open_total counter\n")

def test_stats():
    s = maps.stats()
    feed = feeder(lambda ctx: s.add(ctx.arg0))
    exporter = serve({"size": s})
    assert.eq(samples(exporter, "size"), {"size_sum": 0, "size_count": 0})
    feed(3)
    s.drain()
    feed(9)
    assert.eq(samples(exporter, "size"), {"size_sum": 12, "size_count": 2, "size_min": 3, "size_max": 9})

def test_buckets_are_fixed_and_inclusive():
    values = [-70, -1, 0, 1, 7, 8, 9, 10, 24, 25, 1023, 1024, 1 << 40]
    for options, buckets in [({}, 67), ({"precision": 2}, 254), ({"linear": (0, 25, 10)}, 5), ({"linear": (-20, 0, 10)}, 4)]:
        h = maps.hist(**options)
        feed = feeder(lambda ctx: h.add(cast(ctx.arg0, btf.s64)))
        exporter = serve({"h": h})
        empty = samples(exporter, "h_bucket")
        for value in values:
            feed(value)
            if value == 8:
                h.drain()
        full = samples(exporter, "h_bucket")
        assert.eq(full.keys(), empty.keys())
        assert.eq(len(full), buckets)
        for series, count in full.items():
            bound = series.split('"')[1]
            le = bound if bound == "+Inf" else float(bound)
            assert.eq((le, count), (le, len([v for v in values if le == "+Inf" or v <= int(le)])))
        assert.eq(samples(exporter, "h_sum"), {"h_sum": sum(values)})
        assert.eq(samples(exporter, "h_count"), {"h_count": len(values)})

def test_scale_changes_samples_and_not_counts():
    h = maps.hist()
    feeder(lambda ctx: h.add(15))()
    text = serve({"h": h}, scale = {"h": 1e-9}).text()
    assert.contains(text, 'h_bucket{le="7e-09"} 0\nh_bucket{le="1.5e-08"} 1\n')
    assert.contains(text, "h_sum 1.5e-08\nh_count 1\n")

def test_bounds_that_are_one_float_are_one_bucket():
    h = maps.hist(linear = (1 << 60, (1 << 60) + 4, 1))
    feeder(lambda ctx: h.add(1 << 60))()
    assert.eq(samples(serve({"h": h}), "h_bucket").values(), [1, 1])

def test_different_keys_are_different_series():
    c = maps.counter()

    def count(ctx):
        c.add(1)
        c[""] += 2
        c["\n"] += 3
        c["\\n"] += 4
        c['"} 1\x1b'] += 5

    feeder(count)()
    assert.eq(samples(serve({"c": c}), "c"), {
        "c": 1,
        'c{bpfsh_key="empty"}': 2,
        r'c{key="\\n"}': 3,
        r'c{key="\\\\n"}': 4,
        r'c{key="\"} 1\\x1b"}': 5,
    })

def test_drained_keys_do_not_grow_without_limit():
    c = maps.counter(max_entries = 2)
    feed = feeder(lambda ctx: c[ctx.arg0].add())
    exporter = serve({"c": c})
    for key in [1, 2, 3, 4, 1]:
        feed(key)
        c.drain()
    feed(5)
    assert.eq(samples(exporter, "c"), {'c{key="1"}': 2, 'c{key="2"}': 1, 'c{bpfsh_key="other"}': 3})

def test_losses_are_metrics():
    c, events = maps.counter(max_entries = 1), maps.stream(size = 4096)

    def probe(ctx):
        c[ctx.arg0] += 1
        events.emit(n = ctx.arg0)
        return 1 // ctx.arg0

    prog = program(probe, "rawtracepoint")
    exporter = serve({"c": c})
    assert.eq(samples(exporter, "bpfsh_lost").values(), [0, 0])
    for n in range(300):
        prog.run(args = [n])
    lost = 300 - len(events.read())
    assert.gt(lost, 0)
    assert.eq((c.lost, events.lost), (299, lost))
    events.close()
    [(series, count)] = samples(exporter, "bpfsh_lost_updates_total").items()
    assert.eq((series.endswith(',metric="c"}'), count), (True, 299))
    assert.eq(samples(exporter, "bpfsh_lost_records_total").values(), [lost])
    assert.eq(sum(samples(exporter, "bpfsh_probe_errors_total").values()), 1)
    assert.eq(prog.errors.values(), [1])

def test_labels_that_a_later_probe_does_not_fit_stop_the_script():
    c = maps.counter()
    exporter = serve({"c": c}, labels = {"c": ["a", "b"]})
    feeder(lambda ctx: c[1].add())
    assert.fails(lambda: sleep(0), 'metric "c": it has 2 labels, and its keys need 1')
    assert.fails(exporter.text, "2 labels")

def test_refusals():
    c, stacks = maps.counter(), maps.counter()
    feeder(lambda ctx: stacks[current.kstack].add())
    for metrics, options, message in [
        ({"a-b": c}, {}, "letters, digits and underscores"),
        ({"1a": c}, {}, "not start with a digit"),
        ({1: c}, {}, "want a string"),
        ({"a": maps.hash()}, {}, r"want a maps\.counter"),
        ({"a": stacks}, {}, "a stack cannot be a label"),
        ({"a": maps.hist(), "a_sum": c}, {}, "would both write a_sum"),
        ({"bpfsh_lost_updates_total": c}, {}, "reports losses under that name"),
        ({"a": c}, {"labels": {"b": ["x"]}}, "not one of the metrics"),
        ({"a": c}, {"scale": {"a": 0}}, "its scale is 0"),
        ({"a": c}, {"labels": {"a": "x"}}, "want a list of names"),
        ({"a": c}, {"labels": {"a": ["le"]}}, "reserved"),
        ({"a": c}, {"labels": {"a": ["x", "x"]}}, "twice"),
    ]:
        assert.fails(lambda: serve(metrics, **options), message)
    assert.fails(lambda: export.prometheus({}, listen = "9435"), "want HOST:PORT")

def test_the_port_is_held_until_close():
    first = serve({})
    assert.fails(lambda: export.prometheus({}, listen = first.address), "is in use")
    first.close()
    assert.eq(export.prometheus({}, listen = first.address).address, first.address)
