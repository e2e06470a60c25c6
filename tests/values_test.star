"""Text as other systems save it, values that are too deep, and what assert.eq says of a difference."""

def lines_of(data):
    path = "/tmp/bpfsh-lines-%d" % os.pid
    os.write_file(path, data)
    lines = os.read_lines(path)
    run(["rm", path])
    return lines

def test_lines_are_the_same_whatever_ends_them():
    for data in ["a b\n\né\n", "\ufeffa b\r\n\r\né\r\n", "a b\r\ré", b"\xff\xfea\0 \0b\0\n\0\r\0\n\0\xe9\0"]:
        assert.eq(lines_of(data), ["a b", "", "é"])
    assert.eq(lines_of("\ufeff"), [])
    assert.eq([bytes(line.elem_ords()) for line in lines_of(b" \xe9\t\n")], [b" \xe9\t"])

def test_json_reads_the_same_after_a_byte_order_mark():
    assert.eq(json.decode('\ufeff{"limit": "\ufeff"}\r\n', default = None), {"limit": "\ufeff"})
    assert.eq(json.indent("\ufeff[1]"), json.indent("[1]"))

def test_eq_points_at_the_value_that_differs():
    for got, want, place in [
        ({"a": 1, "b": 2}, {"b": 3, "a": 1}, '["b"]: got 2, want 3'),
        ([{"k": {1: 1, 2: (5,)}}], [{"k": {2: (6,), 1: 1}}], '[0]["k"][2][0]: got 5, want 6'),
        ({"a": 1}, {"b": None, "a": 1}, '["b"]: got nothing, want None'),
        ({"a": 1, "b": 0}, {"a": 1}, '["b"]: got 0, want nothing'),
        (set([1, 2, 3]), set([3, 4, 1, 2]), "{4}: got nothing, want 4"),
        (struct(d = {1: 1, 2: 2}), struct(d = {2: 2, 1: 0}), ".d[1]: got 1, want 0"),
        (struct(a = 1), struct(a = 1, b = 2), ".b: got nothing, want 2"),
        ([1, 2], [1], "[1]: got 2, want nothing"),
    ]:
        _, error = catch(lambda: assert.eq(got, want))
        assert.eq(error.message.splitlines()[1:], ["the first difference is at " + place])

def test_builtins_refuse_a_value_that_is_too_deep():
    deep = ()
    for _ in range(5001):
        deep = (struct(inner = deep),)
    for use in [lambda: sprintf("%s", deep), lambda: table([[deep]]), lambda: json.encode(deep), lambda: asm.call(deep), lambda: {deep: 1}]:
        assert.fails(use, "nested more than 10000 deep")
    assert.fails(lambda: assert.true(False, deep), "a tuple too large or too deep to print")

def test_a_probes_constants_are_bounded_too():
    deep, big = (), "x" * (1 << 24)
    for _ in range(10001):
        deep = (deep,)
    assert.fails(lambda: program(lambda ctx: print("%s" % [deep]), "rawtracepoint"), "nested more than 10000 deep")
    assert.fails(lambda: program(lambda ctx: len(big.replace("x", big)), "rawtracepoint"), "out of memory")
