"""A builtin with effects is never run while a probe compiles."""

def compile_error(probe):
    _, error = catch(lambda: program(probe, "rawtracepoint"))
    return error.message if error else "it compiled"

def test_builtins_with_effects_are_refused():
    spec = btf.spec([btf.u32])
    incomplete = btf.struct("node")
    probes = {
        "btf.open": lambda ctx: btf.open("/nonexistent"),
        "btf.from_dwarf": lambda ctx: btf.from_dwarf("/nonexistent"),
        "btf.spec.verify": lambda ctx: spec.verify(),
        "btf.spec.save": lambda ctx: spec.save("/nonexistent/types.btf"),
        "btf.type.define": lambda ctx: incomplete.define({}),
        "run": lambda ctx: run(["true"]),
        "maps.hash": lambda ctx: maps.hash(),
        "os.listdir": lambda ctx: os.listdir("/"),
    }
    for name, probe in probes.items():
        message = compile_error(probe)
        assert.eq((message, "so it cannot call %s;" % name in message), (message, True))

def test_pure_builtins_run_on_constants():
    pair = btf.struct("pair", {"first": btf.u64, "second": btf.u64})

    def probe(ctx):
        return pair.offsetof("second") + btf.array(btf.u32, 4).size + math.floor(2.5) + sum([1, 2])

    assert.eq(program(probe, "rawtracepoint").run(), 8 + 16 + 2 + 3)
