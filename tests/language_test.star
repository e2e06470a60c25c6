"""The builtins that need no kernel."""

def message(fn):
    _, error = catch(fn)
    assert.true(error, "no error")
    return error.message

def test_assertions_show_both_sides():
    for fn, want in [
        (lambda: assert.eq(1, 2), "assert.eq: got 1, want 2"),
        (lambda: assert.eq("1", 1, "why"), 'assert.eq: why: got "1", want 1'),
        (lambda: assert.ne(1, 1), "assert.ne: got 1, want != 1"),
        (lambda: assert.lt(2, 2), "assert.lt: got 2, want < 2"),
        (lambda: assert.le(3, 2), "assert.le: got 3, want <= 2"),
        (lambda: assert.gt(2, 2), "assert.gt: got 2, want > 2"),
        (lambda: assert.ge(1, 2), "assert.ge: got 1, want >= 2"),
        (lambda: assert.true([]), "assert.true: [] is not true"),
        (lambda: assert.contains([1], 2), "assert.contains: [1] does not contain 2"),
        (lambda: assert.near(103, 100, 0.02), "assert.near: got 103, want 100 within 2%; it is off by 3%"),
        (lambda: assert.fails(lambda: 5, "x"), "assert.fails: lambda returned 5, want an error matching `x`"),
        (lambda: assert.fails(lambda: fail("y"), "x"), "assert.fails: the error does not match `x`: fail: y"),
    ]:
        # Not assert.eq, which is under test.
        if message(fn) != want:
            fail("got %r, want %r" % (message(fn), want))

def test_assert_eq_finds_the_difference_in_long_values():
    text = message(lambda: assert.eq(list(range(5000)), list(range(4000)) + [7] * 1000))
    assert.contains(text, "the first difference is at [4000]: got 4000, want 7")
    assert.lt(len(text), 5000)
    text = message(lambda: assert.eq(["a" * 3000 + "got"], ["a" * 3000 + "want"]))
    assert.contains(text, 'aaagot"\n  want ... ' + "a" * 30 + 'want"')

def test_assert_eq_compares_deep_values():
    a, b = [], []
    for _ in range(50):
        a, b = [a], [b]
    assert.eq(a, b)

def test_assert_near_is_exact_and_refuses_nan():
    assert.near(0, 0, 0)
    assert.near(-102, -100, 0.02)
    assert.fails(lambda: assert.near((1 << 63) + 1, 1 << 63, 0), "off by")
    assert.fails(lambda: assert.near(1, 0, 0.5), "off by")
    assert.fails(lambda: assert.near(float("nan"), 1, 0.5), "off by")
    assert.fails(lambda: assert.near(1, 1, -1), "rel is -1")

def test_catch():
    assert.eq(catch(lambda: 7), (7, None))
    value, error = catch(lambda: fail("no"))
    assert.eq((value, error.message, error.unsupported), (None, "fail: no", False))

def test_numbers():
    assert.eq(sum([]), 0)
    assert.eq(sum([(1 << 64) - 1, 1]), 1 << 64)
    assert.eq(sum([[1], [2]], start = []), [1, 2])
    assert.eq([hex(0), hex(-255), hex(1 << 64), hex(b"\x00\xff")], ["0x0", "-0xff", "0x10000000000000000", "00ff"])
    assert.eq(repr([round(0.5), round(1.5), round(-2.5), round(7), round(2.675, 2), round(0.125, 2)]), "[0, 2, -2, 7, 2.67, 0.12]")
    assert.eq([round(1250, -2), round(-1351, -2), round((1 << 64) + 1, 2)], [1200, -1400, (1 << 64) + 1])
    assert.fails(lambda: round(float("inf")), "infinity")
    assert.fails(lambda: sum(["a"]), r"int \+ string")

def test_sprintf():
    for args, want in [
        (("%5d|%-5d|%05d|%+d|% d|%.3d", 42, 42, -42, 1, 1, 7), "   42|42   |-0042|+1| 1|007"),
        (("%x %X %#x %#o %#b %#06x %p", 255, 255, 255, 8, 5, 255, 255), "ff FF 0xff 010 0b101 0x00ff 0xff"),
        (("%llu %zd %d", (1 << 64) - 1, -1, 1 << 70), "18446744073709551615 -1 1180591620717411303424"),
        (("%x %lx %u %hhx %hhx %hhx", -1, -1, -1, -1, 300, -200), "-1 ffffffffffffffff 18446744073709551615 ff 12c -c8"),
        (("%'d %'d %'.1f", 1234567, -123, 1234.56), "1,234,567 -123 1,234.6"),
        (("%f %8.2f %08.2f %e %g %g", 1.5, 3.14159, -1.5, 1234.5, 0.5, 1e10), "1.500000     3.14 -0001.50 1.234500e+03 0.5 1e+10"),
        (("%.0f %5f", (1 << 63) + 1, float("inf")), "9223372036854775809   inf"),
        (("%s %r %s %s %c%c 100%%", "a", "a", [1], b"b", 65, "é"), 'a "a" [1] b Aé 100%'),
        (("%-6s|%6s|%.2s", "日本", "é", "日本語"), "日本  |     é|日本"),
        (("%*d|%*d|%.*f", 3, 1, -3, 1, 1, 0.25), "  1|1  |0.2"),
        (("%d %s", True, "\x1b"), "1 \x1b"),
    ]:
        assert.eq(sprintf(*args), want)

def test_sprintf_errors():
    assert.fails(lambda: sprintf("%d %s", 1), "not enough arguments.*none for %s")
    assert.fails(lambda: sprintf("%d", 1, 2), "too many arguments")
    assert.fails(lambda: sprintf("%s %4d", 1, "x"), r"%4d \(argument 2\) needs an int, got string")
    assert.fails(lambda: sprintf("%n", 1), "unknown verb")
    assert.fails(lambda: sprintf("100%"), "unfinished")
    assert.fails(lambda: sprintf("%999999999d", 1), "at most")
    assert.fails(lambda: sprintf("%*d", 1 << 30, 1), "at most")

def test_json():
    invalid = "é"[:1]
    for value, want in [
        ({"b": (1 << 64) - 1, "a": [None, True, 1.0]}, '{"a":[null,true,1.0],"b":18446744073709551615}'),
        ({1: b"\x00\xff", ("dd", 2): set([3])}, r'{"1":"00ff","[\"dd\",2]":[3]}'),
        ({1: "int", "1": "string", "1 (2)": "too"}, '{"1":"string","1 (2)":"too","1 (3)":"int"}'),
        ({invalid: 1, r"\xc3": 2}, r'{"\\xc3":2,"\\xc3 (2)":1}'),
        ("\x1b\x7f\u009b\u202e\n\"é", r'"\u001b\u007f\u009b\u202e\n\"é"'),
        (struct(a = 1, method = len), '{"a":1}'),
    ]:
        assert.eq(json.encode(value), want)
    assert.eq(json.decode(json.encode(catch(lambda: fail("x"))[1]))["message"], "fail: x")
    assert.eq(json.encode_indent({1: [2]}, indent = " "), '{\n "1": [\n  2\n ]\n}')
    assert.eq(json.decode("18446744073709551615"), (1 << 64) - 1)
    assert.eq(json.decode("{", default = None), None)
    assert.fails(lambda: json.encode(float("nan")), "non-finite")
    assert.fails(lambda: json.encode(len), "cannot encode")
    assert.fails(lambda: json.decode("[" * 20000), "nested more than")

def test_values_that_contain_themselves():
    inner = []
    outer = struct(inner = inner)
    inner.append(outer)
    assert.eq(str(outer), "struct(inner = [struct(...)])")
    assert.fails(lambda: json.encode(outer), "contains itself")
    cell = []
    rows = table([(cell,)])
    cell.append(rows)
    assert.eq(str(rows), "[]")
    assert.fails(lambda: json.encode(rows), "contains itself")

def test_standard_modules():
    assert.eq(struct(a = 1) + struct(b = 2), struct(a = 1, b = 2))
    assert.ne(struct(a = 1), struct(a = 2))
    assert.eq({struct(a = 1): 2}[struct(a = 1)], 2)
    assert.eq((math.sqrt(16), math.floor(2.5)), (4.0, 2))
    assert.eq(time.parse_duration("1m30s"), 90 * time.second)
    assert.fails(lambda: math.sqrt("x"), "^math.sqrt: for parameter 1")

def test_table_aligns_by_display_width():
    rows = table([{"comm": "日本", "n": 5, "ms": 0.5}, {"comm": "dd", "n": 1000, "ms": 12.0, "note": None}])
    assert.eq(str(rows).split("\n"), [
        "comm     n     ms  note",
        "日本     5   0.50",
        "dd    1000  12.00     -",
    ])
    assert.eq(json.decode(json.encode(rows))[0], {"comm": "日本", "n": 5, "ms": 0.5, "note": None})

def test_table_rows():
    assert.eq(str(table({"a": 1, "bb": 22})), "a    1\nbb  22")
    assert.eq(str(table([struct(a = 1, b = "x", c = 3), ("y", 2)], columns = ["b", "a"])), "b  a\nx  1\ny  2")
    assert.eq(str(table([("5%",), ("12.5%",)])), "   5%\n12.5%")
    assert.eq(str(table([(0.00123,), (1e-9,)])), "0.001230\n   1e-09")
    assert.eq((str(table([])), str(table([], columns = ["a"]))), ("", "a"))
    assert.fails(lambda: table([(1, 2), (1,)]), "row 1: has 1 values, but the table has 2")
    assert.fails(lambda: table([{"count": 1}], columns = ["cuont"]), "did you mean count")
    assert.fails(lambda: table([{"a": 1}, (1,)]), "mixed")
    assert.fails(lambda: table([(1,), {"a": 1}]), "mixed")
    assert.fails(lambda: table([{1: 1, "1": 2}]), "two keys")
    assert.fails(lambda: table(["text"]), "row 0: got string")
    assert.fails(lambda: table([], columns = ["a", "a"]), "twice")

def test_table_keeps_hostile_text_inert():
    assert.eq(str(table([("\x1b[2J\n\u202e" + "é"[:1], 1)])), r"\x1b[2J\n\u202e\xc3  1")
    rows = table([("=1+1", -1), (" @x", 0.1234567), ('a,"b"\x1b', None)], columns = ["-name", "n"])
    assert.eq(rows.csv().split("\n"), ["'-name,n", "'=1+1,-1", "' @x,0.1234567", r'"a,""b""\x1b",', ""])
    assert.eq(table([("",)]).csv(), '""\n')

def test_files():
    folder = "%s/bpfsh-files-%d" % (os.getenv("TMPDIR", "/tmp"), time.now().unix_nano)
    run(["mkdir", folder])
    path, link = folder + "/file", folder + "/link"
    os.write_file(path, "old")
    run(["sh", "-c", 'chmod 600 "$0" && ln -s file "$1"', path, link])
    os.write_file(link, b"\xff\x00")
    assert.eq(os.read_file(path, binary = True), b"\xff\x00")
    assert.eq(run(["sh", "-c", 'ls -A "$0"; stat -c %a "$1"; rm -r "$0"', folder, path], capture = True).stdout, "file\nlink\n600\n")
    assert.fails(lambda: os.read_file(path), "file: no such file")
    assert.fails(lambda: os.write_file(path, ""), "file: no such file")
    assert.fails(lambda: os.write_file("/dev/full", "x"), "no space left")
    assert.fails(lambda: os.write_file(path, 1), "want string or bytes")

def test_environment():
    assert.eq(os.read_file("/proc/self/stat").split(" ")[0], str(os.pid))
    assert.eq((os.getenv("BPFSH_UNSET"), os.getenv("BPFSH_UNSET", "x")), (None, "x"))

def test_every_ticks_on_multiples_of_its_period():
    ticks = []
    for tick in every(0.02):
        ticks.append(tick)
        if tick.count == 3:
            break
    assert.eq([(t.count, t.last) for t in ticks], [(1, False), (2, False), (3, False)])
    assert.ge(ticks[2].elapsed, 0.06)
    assert.near(sum([t.seconds for t in ticks]), ticks[2].elapsed, 1e-9)

def test_bad_waits():
    assert.fails(lambda: sleep(-1), "0 or more")
    assert.fails(lambda: wait(float("nan")), "0 or more")
    assert.fails(lambda: every(0), "more than 0")
    assert.fails(lambda: wait(until = "5"), "want a child")
    assert.fails(lambda: exit(256), "0 to 255")
