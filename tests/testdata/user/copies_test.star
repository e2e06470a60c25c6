load("helpers.star", "built", "check")

PLAIN, GCC = built("copies-plain")[0], built("copies-gcc-O2")[0]
FUNCTIONS = ["work", "forced", "branchy", "inner", "outer", "spin", "locked", "by_macro", "split",
             "cloned"]
SOURCE = os.read_file("tests/testdata/user/copies.c").splitlines()

def line(label):
    """The hook, for check, on the line whose comment has this label."""
    numbers = [i + 1 for i, text in enumerate(SOURCE) if text.endswith("// line: " + label)]
    return "uprobe:%@copies.c:" + str(numbers[0])

def calls(binary, read, kind = "uprobe", functions = FUNCTIONS):
    """Returns {function: (the values that read gave, link.missed)}, less those that were refused."""
    child, probes = spawn([binary]), {}

    def add(function):
        seen = maps.stream(size = 16384)
        hook = "%s:%s:%s" % (kind, binary, function)
        probe = lambda ctx: seen.emit(value = read(ctx))
        link, error = catch(lambda: attach(hook, probe, pid = child.pid))
        if not error:
            probes[function] = (seen, link)

    for function in functions:
        add(function)
    child.wait()
    return {
        function: ([record.value for record in seen.read()], link.missed)
        for function, (seen, link) in probes.items()
    }

def test_copies_count_as_without_inlining():
    truth = calls(PLAIN, lambda ctx: ctx.n)
    assert.eq(truth["work"], (list(range(100)) + [1000], 0))
    for binary in built("copies-gcc-*") + built("copies-*O0"):
        counted = calls(binary, lambda ctx: 1)
        for function in FUNCTIONS:
            if function != "spin":
                want = ([1] * len(truth[function][0]), 0)
                assert.eq((binary, function, counted[function]), (binary, function, want))

def test_copy_that_starts_with_a_loop_is_said_to_be_incomplete():
    seen, missed = calls(GCC, lambda ctx: 1, functions = ["spin"])["spin"]
    assert.true(0 < len(seen) and len(seen) <= 37)
    assert.eq(missed, None)

def test_copies_give_the_arguments_or_are_missed():
    truth = calls(PLAIN, lambda ctx: ctx.n)
    for binary in built("copies-gcc-*") + built("copies-clang-*"):
        for function, (seen, missed) in calls(binary, lambda ctx: ctx.n).items():
            left = list(truth[function][0])
            for value in seen:
                assert.true(value in left, "%s in %s got %d" % (function, binary, value))
                left.remove(value)
            # LLVM describes an unrolled loop as one call, so that count cannot be complete.
            unrolled = function == "work" and binary.endswith("clang-O2")
            if unrolled or function == "spin" and len(left) > 0:
                assert.eq(missed, None)
            else:
                assert.eq((binary, function, missed), (binary, function, len(left)))

def test_copies_have_raw_arguments_and_strings():
    check(GCC, [
        ("uprobe:%:forced", lambda c: (c.n, str(c.label)), [(37, "first"), (-5, "second")]),
        ("uprobe:%:forced", lambda c: cast(c.arg0, btf.s32), [37, -5]),
        ("uprobe:%:forced", lambda c: c.wrong, "has no ctx.wrong"),
        ("uprobe:%:forced", lambda c: current.call, "no return of its own"),
        ("uretprobe:%:forced", lambda c: 1, "every call of it was inlined"),
    ])

def test_copies_count_as_missed_where_calls_are_paired():
    assert.eq(calls(GCC, lambda ctx: current.call[0] > 0, functions = ["work"]), {"work": ([True], 100)})
    assert.eq(calls(GCC, lambda ctx: 1, "uretprobe", ["work"]), {"work": ([1], 100)})
    assert.eq(calls(GCC, lambda ctx: ctx.n, "uretprobe", ["work"]), {"work": ([1000], 100)})

def test_copies_are_missed_by_a_program_for_the_function():
    hook, seen, child = "uprobe:%s:work" % GCC, maps.counter(), spawn([GCC])
    link = attach(hook, program(lambda ctx: seen.add(ctx.n), hook), pid = child.pid)
    child.wait()
    assert.eq((seen.total(), link.missed, link.hooks), (1000, 100, [hook]))

def test_copies_are_listed():
    assert.eq(kernel.hooks("uprobe:%s:forc*" % GCC), ["uprobe:%s:forced" % GCC])
    assert.eq(kernel.hooks("uretprobe:%s:forc*" % GCC), [])

def test_copies_in_cxx():
    check(built("copies-cc")[0], [
        ("uprobe:%:shop::sell", lambda c: cast(c.n, btf.s64), [6] * 5 + [60]),
        ("uprobe:%:shop::Box<long>::add", lambda c: c.n, [50]),
        ("uprobe:%:shop::Box<int>::add", lambda c: c.n, [0, 1, 2, 3, 4]),
    ])

def test_lines_have_their_variables():
    for binary in built("copies-gcc-*") + built("copies-clang-O0"):
        check(binary, [
            (line("square"), lambda c: 1, [1] * 7),
            (line("square"), lambda c: c.i, list(range(7))),
            (line("square"), lambda c: c.square, [i * i for i in range(7)], "no place there"),
            (line("hidden"), lambda c: c.count, [100, 103, 106]),
            (line("macro"), lambda c: c.i, list(range(7))),
            (line("last"), lambda c: c.visits, [41], "optimised away" if "lto" in binary else None),
            (line("square"), lambda c: c.nothing, "has no ctx.nothing"),
            (line("none"), lambda c: 1, "has no code; the next that has is"),
            ("uprobe:%@opies.c:9", lambda c: 1, "no source file whose path ends in opies.c"),
            ("uprobe:%@user/copies.c:9999", lambda c: 1, "no code at or after"),
        ])

def test_line_that_is_only_an_inlined_call():
    for binary in built("copies-gcc-*") + built("copies-clang-*"):
        check(binary, [(line("call"), lambda c: 1, [1] * 8)])

def test_lines_are_listed_with_their_variables():
    hook = line("hidden").replace("%", PLAIN)
    listing = run([os.getenv("BPFSH"), "list", "-v", hook], capture = True).stdout.splitlines()
    assert.eq([text.strip() for text in listing], [
        hook, "long int count", "struct grid *grid", "int visits", "long int total", "int i",
        "int square",
    ])

def test_copies_in_go():
    check(built("copies-go")[0], [
        ("uprobe:%:main.pick", lambda c: c.n, [0, 1, 2, 3, 4]),
        ("uprobe:%@copies.go:17", lambda c: c.i, [0, 1, 2, 3, 4]),
        ("uprobe:%@copies.go:18", lambda c: c.picked, [7, 8, 9, -1, -1]),
    ])

def test_arrays_keep_their_dimensions():
    check(PLAIN, [
        ("uprobe:%:lines", lambda c: (c.grid.cells[1][2], c.grid.names[1]), [(6, "cd")]),
        ("uprobe:%:lines", lambda c: (c.grid.cube[1][0][1], len(c.grid.cells[0])), [(6, 3)]),
    ])

def test_folded_functions_are_refused():
    for binary in built("folded-*"):
        symbols = run(["nm", binary], capture = True).stdout.splitlines()
        address = [text.split()[0] for text in symbols if text.endswith(" apples")][0]
        check(binary, [
            ("uprobe:%:apples", lambda c: 1, "folded with pears"),
            ("uretprobe:%:pears", lambda c: 1, "folded with apples"),
            ("uprobe:%:0x" + address, lambda c: 1, [1, 1]),
            ("uprobe:%:prunes", lambda c: c.n, [1, 2]),
        ])

def test_rust_debug_build_has_plain_parameters():
    check(built("copies-rust")[0], [
        ("uprobe:%:copies::plain", lambda c: (c.a, c.flag, c.order.price), [(-1, True, 7)]),
        ("uprobe:%:copies::plain", lambda c: (c.text.length, c.b, c.c, c.d), [(4, 2, -3, 4)]),
        ("uprobe:%:copies::large", lambda c: (c.a, c.b), [(7, -8)]),
        ("uprobe:%:copies::optional", lambda c: (c.a, c.b), [(9, -10)]),
        ("uprobe:%:copies::unsure", lambda c: c.a, [11]),
        ("uprobe:%:copies::unsure", lambda c: c.b, "cannot be read here"),
    ])
