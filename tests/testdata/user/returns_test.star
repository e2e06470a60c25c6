"""A return probe sees each return once, and leaves the program as it was. Each program fails if it was changed."""

load("helpers.star", "built")

BPFSH = os.getenv("BPFSH")

def returned(command, functions, value = lambda ctx: cast(ctx.ret, btf.s32), file = None):
    """Runs a command. Returns the values of each function's returns, then "missed" if any were."""
    child = spawn(command)
    streams, links = {}, {}

    def watch(function):
        stream = maps.stream(size = 65536)
        hook = "uretprobe:%s:%s" % (file or command[0], function)
        streams[function] = stream
        links[function] = attach(hook, lambda ctx: stream.emit(value = value(ctx)), pid = child.pid)

    for function in functions:
        watch(function)
    child.wait()
    seen = {}
    for function, link in links.items():
        assert.eq(link.errors, {})
        seen[function] = [record.value for record in streams[function].read()] + ["missed"] * link.missed
    return seen

def expect(command, want, **options):
    assert.eq((command, returned(command, want.keys(), **options)), (command, want))

def timed(command, *functions):
    """Returns funclatency's histogram for each function."""
    hooks = ["uprobe:%s:%s" % (command[0], function) for function in functions]
    tool = run([BPFSH, "tool", "funclatency", "--json"] + hooks + ["--"] + command, capture = True)
    assert.eq(tool.stderr, "")
    rows = [json.decode(line) for line in tool.stdout.splitlines()]
    return {row["function"].split(":")[-1]: row for row in rows}

def test_returns_by_tail_calls():
    for binary in built("returns-c-*"):
        expect([binary, "tails"], {
            "outer": [17, -1],
            "middle": [17, 12],
            "only_jumps": [6],
            "perhaps": [1, 9],
            "to_library": [42],
            "is_even": [1, 1, 1, 1],
            "by_table": [10, 2, 12, 13, 14, 15, -1],
            "with_cold_part": [1, 200, 3],
        })

def test_returns_from_functions_that_are_picked_or_empty():
    for binary in built("returns-c-*"):
        expect([binary, "tails"], {"to_ifunc": [4]})
        expect([binary, "tails"], {"empty": [0, 0], "to_empty": [0]}, value = lambda ctx: 0)

def test_returns_on_one_link_keep_their_hooks():
    binary = built("returns-c-gcc-O2")[0]
    sums, child = maps.counter(), spawn([binary, "tails"])
    hooks = ["uretprobe:%s:%s" % (binary, name) for name in ("outer", "middle", "inner")]
    attach(hooks, lambda ctx: sums[current.hook].add(ctx.ret), pid = child.pid)
    child.wait()
    assert.eq([sums[hook] for hook in hooks], [16, 29, 149])

def test_returns_that_cannot_be_followed_are_missed():
    binary = built("returns-c-gcc-O2")[0]
    expect([binary, "tails"], {"by_pointer": [7, "missed"]})
    expect([binary, "long"], {"is_even": [1] * 32 + ["missed"] * 19})
    preloaded = ["env", "LD_PRELOAD=" + built("returns-interposer")[0], binary, "tails"]
    expect(preloaded, {"to_library": ["missed"]}, file = binary)

def test_returns_nest_deeply():
    for binary in built("returns-c-*"):
        expect([binary, "deep"], {"deep": list(range(300))})

def test_returns_across_coroutines_and_longjmp():
    for binary in built("returns-c-*"):
        expect([binary, "coroutines"], {"yields": [1, 2]})
        expect([binary, "jumps"], {"to_may_jump": [0, 3], "may_jump": [0, 2, 3]})
    binary = built("returns-c-gcc-O2")[0]
    expect([binary, "jumps"], {"_setjmp": [0] * 5}, file = "libc")  # one is before main

def test_returns_leave_the_return_address():
    binary = built("returns-c-gcc-O2")[0]
    expect([binary, "return address"], {"caller": [0, 0], "to_caller": [0]}, value = lambda ctx: 0)
    expect([binary, "return address"], {"dlsym": [True]}, value = lambda ctx: cast(ctx.ret, btf.u64) != 0, file = "libc")

def test_returns_of_the_allocator():
    want = {"strdup": [0] * 10, "malloc": [0] * 10, "calloc": [0] * 10, "realloc": [0] * 10, "free": [0] * 20}
    expect(built("returns-c-gcc-O2") + ["malloc"], want, value = lambda ctx: 0, file = "libc")

def test_returns_in_assembly():
    expect(built("returns-c-gcc-O2") + ["assembly"], {
        "with_data": [0xc3],
        "shares_code": [2, 1004],
        "jumps_inside": [103],
        "runs_on": [1004],
        "unsized": [6],
    })

def test_returns_after_conditional_tail_calls():
    binary = built("returns-branches")[0]
    calls, child = maps.counter(), spawn([binary])
    link = attach("uretprobe:%s:branch_*" % binary, lambda ctx: calls[current.hook].add(), pid = child.pid)
    child.wait()
    assert.eq((calls.values(), link.missed), ([25] * 16, 0))

def test_returns_past_exceptions():
    for binary in built("returns-cc-*"):
        expect([binary], {"parse": [100, 102], "forwards": [100, 102], "catches": [101, -1, 103, -3]})

def test_returns_have_their_callers_stack():
    binary = built("returns-c-gcc-O0")[0]
    for file, function, part, callers in [(binary, "outer", "tails", 2), ("libc", "strdup", "malloc", 10)]:
        stacks = returned([binary, part], [function], lambda ctx: current.ustack, file)[function]
        caller = "tails" if part == "tails" else "allocates"
        assert.eq([[name.split("+")[0] for name in stack.symbols[:2]] for stack in stacks], [[caller, "main"]] * callers)

def test_returns_in_go():
    for binary in built("returns-go*"):
        expect([binary], {
            "main.descend": [1] * 200,
            "main.(*outside).walk": [5, 5],
            "main.panics": [2],
            "main.recovers": [-1, 2],
        })

def test_results_in_go():
    command = built("returns-go")
    expect(command, {"main.several": [(6, 6, "done", -2, True)]}, value = lambda c: (c.ret[0], c.count, c.ret1, c.p.Y, c.err.data != 0))
    expect(command, {"main.onStack": [(True, 7, 8)]}, value = lambda c: (c.ret[0], c.ret1[0], c.ret1[1]))
    assert.fails(lambda: attach("uretprobe:%s:main.empty" % command[0], lambda c: print(c.ret)), "returns nothing")
    expect(command, {"main.several": [(5, 5, 6)]}, value = lambda c: (c.n, c.arg0, c.count))
    expect(command, {"main.onStack": [7]}, value = lambda c: c.skipped[0])

def test_funclatency_in_go():
    rows = timed(built("returns-go"), "main.descend", "main.empty")
    assert.eq((rows["main.descend"]["count"], rows["main.empty"]["count"]), (200, 1))
    assert.ge(rows["main.descend"]["min"], 20000000)  # each call holds its goroutine's sleep

def test_calls_that_one_return_ends_keep_their_own_parameters():
    binary = built("returns-c-gcc-O2")[0]
    expect([binary, "tails"], {"is_even": [0, 2, 4, 6]}, value = lambda ctx: ctx.n)
    expect([binary, "long"], {"is_even": list(range(0, 64, 2)) + ["missed"] * 19}, value = lambda ctx: ctx.n)

def test_funclatency_pairs_each_call():
    binary = built("returns-c-gcc-O2")[0]
    for command, want in [
        ([binary, "tails"], {"empty": 2, "only_jumps": 1, "to_ifunc": 1, "is_even": 4}),
        ([binary, "deep"], {"deep": 300}),
        ([binary, "coroutines"], {"yields": 2}),
        (built("returns-cc-gcc"), {"parse": 2, "forwards": 2}),
    ]:
        assert.eq({name: row["count"] for name, row in timed(command, *want).items()}, want)

def test_parameters_at_returns_in_go():
    """Goroutines recurse side by side, on stacks that move as they grow."""
    seen = returned(built("returns-go"), ["main.descend"], value = lambda c: (current.goroutine, c.n))["main.descend"]
    depths = {}
    for goroutine, n in seen:
        depths.setdefault(goroutine, []).append(n)
    assert.eq(len(seen), 200)
    for found in depths.values():
        assert.eq([n for i, n in enumerate(found) if n != 0 and n != found[i - 1] + 1], [])
