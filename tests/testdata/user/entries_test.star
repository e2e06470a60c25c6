load("helpers.star", "built", "check")

ENTRIES = built("entries-c")[0]

def test_entry_that_cannot_be_probed():
    check(ENTRIES, [
        ("uprobe:%:bump", lambda c: 1, [1] * 10),
        ("uretprobe:%:bump", lambda c: 1, [1] * 10),
        ("uprobe:%:bump", lambda c: cast(c.arg0, btf.pointer(btf.s32))[0], "attach at +3"),
        ("uprobe:%:bump+3", lambda c: cast(c.arg0, btf.pointer(btf.s32))[0], list(range(1, 11))),
        ("uprobe:%:count_down", lambda c: 1, "begins a loop"),
        ("uretprobe:%:count_down", lambda c: 1, [1]),
    ])

def test_entry_moves_to_an_emulated_instruction():
    def breakpoint_of(probe):
        child = spawn([ENTRIES], capture = True)
        attach("uprobe:%s:guarded" % ENTRIES, probe, pid = child.pid)
        return int(child.wait().stdout.strip())

    values, stacks = maps.counter(), maps.counter()
    assert.eq(breakpoint_of(lambda ctx: values[current.call].add(ctx.arg0 & 0xff)), 4)
    assert.eq(values.total(), 7)
    assert.eq(breakpoint_of(lambda ctx: stacks[current.ustack].add()), 0)

def test_ifunc_attaches_to_its_variants():
    check(ENTRIES, [
        ("uprobe:%:picked", lambda c: c.n, [0, 1, 2]),
        ("uretprobe:%:picked", lambda c: c.ret, [1, 2, 3]),
        ("uprobe:libc:time", lambda c: 1, "vDSO"),
    ])
    child, marked, lengths = spawn([ENTRIES], capture = True), maps.hash(), maps.counter()

    def on_entry(ctx):
        if str(ctx.arg0) == "a marked string":
            marked[current.call] = True

    def on_return(ctx):
        if current.call in marked and marked.pop(current.call):
            lengths[ctx.ret].add()

    attach("uprobe:libc:strlen", on_entry, pid = child.pid)
    attach("uretprobe:libc:strlen", on_return, pid = child.pid)
    child.wait()
    assert.eq(lengths.items(), [(15, 3)])

def test_32_bit_program():
    for binary in built("narrow-*"):
        check(binary, [
            ("uprobe:%:relay", lambda c: (c.arg0, c.arg1), [(5, 6)]),
            ("uprobe:%:add", lambda c: (c.a, c.b), [(3, -4), (6, 5)]),
            ("uretprobe:%:add", lambda c: c.ret, [-1, 11]),
            ("uretprobe:%:relay", lambda c: c.ret, [11]),
            ("uprobe:%:wide", lambda c: (str(c.text), c.p.y, str(c.arg2)), [("A text", 3, "A text")]),
            ("uprobe:%:wide", lambda c: c.n, [1 << 40], "no place"),  # -O0 describes only its copy
            ("uprobe:%:wide", lambda c: c.l.value, [4]),
            ("uretprobe:%:wide", lambda c: c.ret, [(1 << 40) + 65 + 2 + 4]),
            ("usdt:%:narrow:step", lambda c: (c.arg0, c.arg1, c.arg2), [(10, 3, 7)]),
        ])
        child, calls = spawn([binary]), maps.counter()
        hooks = ["%s:%s:empty" % (kind, binary) for kind in ["uprobe", "uretprobe"]]
        attach(hooks, lambda ctx: calls[current.call].add(), pid = child.pid)
        child.wait()
        assert.eq(calls.values(), [2])

def functions_of(binary):
    """Maps each name that only one function has to its address."""
    options = ["-D"] if binary.endswith(".so.6") else []
    lines = run(["nm", "--defined-only"] + options + [binary], capture = True).stdout.splitlines()
    addresses = {}
    for address, kind, name in [line.split(" ", 2) for line in lines]:
        if kind in "tTwW":
            addresses.setdefault(name.split("@@")[0], []).append("0x" + address.lstrip("0"))
    return {name: found[0] for name, found in addresses.items() if len(found) == 1}

def compare_with_first_instructions(binary, argv, pattern, readers):
    """Probes each function by its name and by its address, which is never moved."""
    addresses = functions_of(binary)
    for read in readers:
        child, by_name, by_address = spawn(argv, capture = True), maps.stats(), maps.stats()
        named = attach("uprobe:%s:%s" % (binary, pattern), lambda ctx: by_name[current.hook].add(read(ctx) & 0xffffffffff), pid = child.pid)
        prefix = named.hooks[0][:named.hooks[0].index(":", len("uprobe:")) + 1]
        pairs = {hook: prefix + addresses[hook[len(prefix):]] for hook in named.hooks if hook[len(prefix):] in addresses}
        pairs = {hook: at for hook, at in pairs.items() if kernel.has(at)}
        fixed = attach(pairs.values(), lambda ctx: by_address[current.hook].add(read(ctx) & 0xffffffffff), pid = child.pid)
        child.wait()
        figures = lambda s: (s.count, s.sum)
        called = [hook for hook, at in pairs.items() if by_address[at].count]
        assert.gt(len(called), 5)
        assert.eq({hook: figures(by_name[hook]) for hook in pairs}, {hook: figures(by_address[at]) for hook, at in pairs.items()})
        named.detach()
        fixed.detach()

def without_dwarf(binary):
    """A copy in which a name stands for no inlined calls, as an address never does."""
    run(["objcopy", "--strip-debug", binary, binary + "-plain.debug"])
    return binary + "-plain.debug"

def test_moved_probes_see_the_same_calls():
    def everything(ctx):
        registers = ctx.arg0 + 3 * ctx.arg1 + 5 * ctx.arg2 + 7 * ctx.arg3 + 11 * ctx.arg4 + 13 * ctx.arg5
        return registers + current.call[2]

    readers = [lambda ctx: 0, everything]
    for binary in built("returns-c-gcc-no-plt") + built("returns-c-clang-Os"):
        compare_with_first_instructions(binary, [binary, "tails"], "*", readers)
    for binary in [without_dwarf(path) for path in built("entries-rust")]:
        compare_with_first_instructions(binary, [binary], "*", readers)
    for binary in [without_dwarf(path) for path in built("interfaces-go-fixed")]:
        compare_with_first_instructions(binary, [binary], "fmt.*", readers)

    # No inlined call has current.call, so the probe runs at none of the C library's.
    readers = [lambda ctx: ctx.arg0 + current.call[1]]
    compare_with_first_instructions("/lib/x86_64-linux-gnu/libc.so.6", ["ls", "-l", "/usr"], "*", readers)
