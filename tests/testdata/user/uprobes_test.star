load("helpers.star", "built", "check")

BPFSH = os.getenv("BPFSH")

def test_c_parameters():
    for binary in built("c-*"):
        optimised = "O2" in binary
        check(binary, [
            ("uprobe:%:widths", lambda c: (c.c, c.s, c.i, c.u, c.b, c.e), [(-3, 65000, -70000, (1 << 64) - 1, True, -1)]),
            ("uretprobe:%:widths", lambda c: c.ret, [-140000]),
            ("uprobe:%:walk", lambda c: (c.n.id, c.n.next.flags, c.n.next.name, str(c.text)), [(1, 5, "tail", "text")]),
            ("uretprobe:%:walk", lambda c: c.ret.name, ["tail"]),
            ("uprobe:%:spilled", lambda c: (c.a, c.f, c.g, c.h, c.i), [(1, 6, -7, 8, 9)]),
            ("uprobe:%:reals", lambda c: (c.a, c.b), [(11, 13)]),
            ("uprobe:%:by_value", lambda c: (c.s.a, c.s.b, c.p.first, c.p.second, c.big.v[3], c.odd.n, c.last), [(-20, 21, 30, -31, 40, 41, 42)]),
            ("uretprobe:%:by_value", lambda c: (c.ret.first, c.ret.second), [(31, -30)]),
            ("uprobe:%:straddle", lambda c: (c.e, c.p.first, c.p.second, c.f, c.g), [(5, 30, -31, 6, 7)]),
            ("uprobe:%:make_big", lambda c: (c.a, c.b), [(50, 51)]),
            ("uretprobe:%:make_big", lambda c: c.ret.v[3], [101]),
            ("uprobe:%:escapes", lambda c: (c.a, c.b), [(60, 61)]),
            ("uprobe:%:changes", lambda c: c.b, [63]),
            ("uprobe:%:changes", lambda c: c.a, "optimised away" if optimised and "clang" in binary else [62]),
            ("uprobe:%:overwritten", lambda c: c.a, [64]) + (("optimised away",) if optimised else ()),
            ("uprobe:%:kept", lambda c: (c.a, c.b), [(66, 67)]) + (("disagree",) if "gcc-O0" in binary else ()),
            ("uprobe:%:variadic", lambda c: c.count, [68]),
            ("uprobe:%:like_go", lambda c: c.s[0].len, [4]),
            ("uprobe:%:foreign", lambda c: (c.a, c.b), [(70, 71)], "calling convention"),
            ("uprobe:%:local*", lambda c: c.last, [82]),
            ("uprobe:%:local*", lambda c: c.unused, "ctx.unused cannot be read" if optimised else [80]),
            ("uprobe:%:local*", lambda c: c.fixed, "optimised away" if optimised and "clang" in binary else [81]),
            ("uprobe:%:local*", lambda c: c.p.first, [30]) + (("ctx.p cannot be read",) if optimised else ()),
        ])

def test_c_parameters_that_dwarf_may_misplace():
    for binary in built("c-*") + built("vague-*"):
        # Without optimisation nothing is left out or moved.
        def unless_optimised(words):
            return (words,) if "O2" in binary else ()

        check(binary, [
            ("uprobe:%:padded*", lambda c: c.after, [90], "an earlier parameter"),
            ("uprobe:%:packed*", lambda c: c.after, [91], "an earlier parameter"),
            ("uprobe:%:make_wide", lambda c: c.a, [92]),
            ("uretprobe:%:make_wide", lambda c: c.ret.v[0], [92]),
            ("uprobe:%:half*", lambda c: c.p.first, [30]) + unless_optimised("optimised away"),
            ("uprobe:%:late*", lambda c: c.g, [93]) + unless_optimised("ctx.g cannot be read"),
            ("uprobe:%:copied*", lambda c: c.b, [95]) + unless_optimised("ctx.b cannot be read"),
            ("uprobe:%:swapped", lambda c: (c.a, c.b), [(96, 97)]) + unless_optimised("place of another parameter"),
            ("uprobe:%:reset*", lambda c: c.a, [98]) + unless_optimised("ctx.a cannot be read"),
            ("uprobe:%:moved*", lambda c: c.b[0], [30]) + unless_optimised("ctx.b cannot be read"),
        ])

def test_functions_and_structs_that_share_a_name():
    for binary in built("c-*O0*"):
        check(binary, [("uprobe:%:twin", lambda c: c.n.id, [1, 99])])
        assert.eq(attach("uprobe:%s:twin" % binary, lambda c: None, pid = os.pid).hooks, ["uprobe:%s:twin" % binary])

def test_refusals_name_the_parameter():
    check(built("c-gcc-O2*")[0], [
        ("uprobe:%:reals", lambda c: c.x, "ctx.x cannot be read here: it is a floating-point number"),
        ("uprobe:%:reals", lambda c: c.m.n, "ctx.m cannot be read here: part of it is in a floating-point register"),
        ("uretprobe:%:reals", lambda c: c.ret, "floating-point"),
        ("uretprobe:%:spilled", lambda c: c.ret, "spilled returns nothing"),
        ("uretprobe:%:widths", lambda c: c.i, [-70000]),
        ("uprobe:%:walk", lambda c: c.txt, "did you mean text"),
        ("uprobe:%:walk", lambda c: c.n.nam, "has no member nam"),
        ("uprobe:%:wakl", lambda c: 0, "did you mean walk"),
        ("uprobe:%:reals", lambda c: (hasattr(c, "a"), hasattr(c, "x")), [(True, False)]),
    ])

def test_debug_link():
    check(built("linked")[0], [("uprobe:%:walk", lambda c: c.n.next.id, [2])])

def test_without_dwarf():
    check(built("bare")[0], [
        ("uprobe:%:widths", lambda c: c.i, "build it with -g"),
        ("uprobe:%:widths", lambda c: cast(c.arg2, btf.s32), [-70000]),
        ("uretprobe:%:variadic", lambda c: c.ret & 0xff, [68]),
    ])
    check(built("stripped")[0], [("uprobe:%:widths", lambda c: c.i, "it is stripped")])

def test_library_by_short_name_and_build_id():
    sizes = maps.counter()
    child = spawn(["/usr/bin/dd", "if=/dev/zero", "of=/dev/null", "bs=123", "count=4", "status=none"])
    attach("uprobe:libc:write", lambda ctx: sizes[ctx.fd, ctx.nbytes].add(1), pid = child.pid)
    child.wait()
    assert.eq(dict(sizes.items()), {(1, 123): 4})

def test_cpp():
    for binary in built("cc-*"):
        check(binary, [
            ("uprobe:%:_ZN7Account3add*", lambda c: (c.this.balance, c.amount, c.item.id), [(100, 5, 7)]),
            ("uprobe:%:consume", lambda c: c.item.id, [3]),
            ("uprobe:%:consume", lambda c: c.owner.id, [8], "ctx.owner cannot be read"),
            ("uprobe:%:consume", lambda c: c.after, [9], "ctx.after cannot be read"),
            ("uprobe:%:derived", lambda c: c.both.id, [10]),
            ("uprobe:%:derived", lambda c: c.both.side, "several members named side"),
        ])

def test_go_parameters():
    for binary in built("go-*"):
        serve = "uprobe:%:main.(*request).serve"
        check(binary, [
            (serve, lambda c: (c.r.ID, c.r.Next.ID, c.name, c.ok, c.p.X, c.p.Y), [(-1, 2, "/index", True, -6, 7)]),
            (serve, lambda c: (c.values.len, c.values.cap, c.values.array[1]), [(3, 3, -4)]),
            (serve, lambda c: (c.r.Path, c.r.Next.Path, c.r.Path == "/index.html"), [("/index.html", "", True)]),
            (serve, lambda c: c.scale, "floating-point"),
            ("uprobe:%:main.blanks", lambda c: (c.unused, c.last), [(2, 3)]),
            ("uprobe:%:main.spilled", lambda c: (c.pair[1], c.a, c.h, c.text, c.i, c.j), [(11, 1, 8, "index", -9, -12)]),
            ("uprobe:%:main.escapes", lambda c: (c.a, c.b, c.c), [(20, 21, 22)]),
            ("uprobe:%:main.generic[go.shape.int64]", lambda c: c.n, [31]),
            ("uprobe:%:main.inlined", lambda c: c.b, [0, 43] if "O0" in binary else [43]),
            ("uprobe:%:main.inlined", lambda c: c.a, [0, 41] if "O0" in binary else [41]),
            ("uprobe:%:main.descend", lambda c: c.depth, list(range(200, 0, -1))),
        ])

def test_go_strings_count_what_they_lose():
    binary, seen = built("go-O2")[0], maps.stream()
    child = spawn([binary])
    link = attach("uprobe:%s:main.text" % binary, lambda ctx: seen.emit(s = ctx.s), pid = child.pid)
    child.wait()
    assert.eq([r.s for r in seen.read()], ["", "x" * 256, "y" * 256, "/i"])
    assert.eq(sorted([(cause.split("truncated ")[1], n) for cause, n in link.errors.items()]), [("at a NUL", 1), ("to 256 bytes", 1)])

def test_list_shows_types():
    binary = built("c-gcc-O2*")[0]
    listing = run([BPFSH, "list", "-v", "uprobe:%s:walk" % binary], capture = True).stdout
    assert.eq(listing.split("\n")[1:], ["    const struct node *n", "    const char *text", ""])

def test_example():
    output = run([BPFSH, "examples/user/parameters.star"] + built("shop"), capture = True).stdout
    assert.eq(output.split()[-10:], "cake 15 refund 15 tea 15 takings: 60 lowest: -8".split())

def test_a_process_outlives_its_main_thread():
    binary = built("leader")[0]
    hook, calls, child = "uprobe:%s:hit" % binary, maps.counter(), spawn([binary])
    attach(hook, lambda ctx: calls.add(1), pid = child.pid)
    child.wait()
    assert.eq(calls.total(), 11)
