"""Regular expressions, directories and a hook's fields."""

def error_of(function):
    return catch(function)[1].message

def test_matching():
    found = re.search(r"(?P<low>\d+)-(\d+)(k)?", "cpus 0-31")
    assert.eq((found.group(), found.group("low"), found.groups()), ("0-31", "0", ("0", "31", None)))
    assert.eq((found.start(2), found.end(), found.start(3)), (7, 9, -1))
    assert.eq([re.match("b|c", "ac"), re.fullmatch("a", "a\n")], [None, None])
    assert.eq(re.fullmatch("a|ab", "ab").group(), "ab")
    assert.eq(re.fullmatch(re.escape("a.[b"), "a.[b").end(), 4)
    assert.contains(error_of(lambda: found.group(4)), "no group 4")
    assert.contains(error_of(lambda: re.match("a)(b", "")), "a)(b")

def test_finding_and_splitting():
    assert.eq([re.findall(p, "a=1 b=") for p in (r"\w=", r"(\w)=", r"(\w)=(\d)?")], [["a=", "b="], ["a", "b"], [("a", "1"), ("b", "")]])
    assert.eq(re.split(", *", "a, b,c", maxsplit = 1), ["a", "b,c"])
    assert.eq(re.split("(-)", "-a"), ["", "-", "a"])

def test_replacing():
    assert.eq(re.sub(r"(?P<key>\w)=(\d)", r"\2x$1\\\g<key>", "a=1 b=2"), r"1x$1\a 2x$1\b")
    assert.eq(re.sub(r"\d", lambda m: m.group() * 2, "1 2 3", count = 2), "11 22 3")
    assert.contains(error_of(lambda: re.sub("a", r"\1", "")), "no group 1")
    assert.contains(error_of(lambda: re.sub("a", r"\q", "")), "unknown escape")
    assert.contains(error_of(lambda: re.sub("a", lambda m: 1, "a")), "gave int")

def test_directories():
    folder = run(["mktemp", "-d"], capture = True).stdout.strip()
    run(["sh", "-c", "mkdir d; touch b.txt a.txt .c d/e.txt"], cwd = folder)
    listed = os.listdir(folder)
    matched = [os.glob(folder + pattern) for pattern in ("/*.txt", "/*/?.txt", "/none*")]
    run(["rm", "-r", folder])
    assert.eq(listed, [".c", "a.txt", "b.txt", "d"])
    assert.eq(matched, [[folder + "/a.txt", folder + "/b.txt"], [folder + "/d/e.txt"], []])
    assert.contains(error_of(lambda: os.listdir(folder)), "no such file")
    assert.contains(error_of(lambda: os.glob("/**/x")), "cannot have **")
    assert.contains(error_of(lambda: os.glob("[")), "syntax error")

def test_a_hooks_fields():
    fields = kernel.fields("tracepoint:sched:sched_switch")
    assert.eq((fields.keys()[:2], fields["prev_pid"].size), (["prev_comm", "prev_pid"], 4))
    assert.eq(kernel.fields("tracepoint:syscalls:sys_exit_close").keys()[-2:], ["fd", "ret"])
    assert.contains(error_of(lambda: kernel.fields("tracepoint:sched:sched_wak*")), "several hooks")
    assert.contains(error_of(lambda: kernel.fields("tracepoint:sched:nonesuch")), "nonesuch")

def test_a_probe_calls_the_script():
    got = []

    def note(*args, **keywords):
        got.append((args, keywords))

    text = maps.var("a\tb")
    program(lambda ctx: in_script(note, ctx.arg0, (text.value, 2), name = text.value), "rawtracepoint").run([7])
    sleep(0)
    assert.eq(got, [((7, ("a\tb", 2)), {"name": "a\tb"})])
    assert.fails(lambda: program(lambda ctx: in_script(lambda: None), "rawtracepoint"), "defined outside the probe")

def test_byteswap_is_the_same_in_a_probe():
    for size in range(1, 9):
        swap = program(lambda ctx: byteswap(ctx.arg0, size), "rawtracepoint")
        for n in [0x0102030405060708, 0xf1f2f3f4f5f6f7f8]:
            assert.eq(swap.run([n]) & 0xffffffffffffffff, byteswap(n, size))
    assert.eq((byteswap(0x1234, 2), byteswap(-2, 4)), (0x3412, 0xfeffffff))

def test_type_in_a_probe():
    def probe(ctx):
        task = current.task
        values = [ctx.arg0, ctx.arg0 > 0, task, task.comm, task.se, task.pid_links, (ctx.arg0, 1), bytes(task, 2)]
        names = ["int", "bool", "pointer", "string", "struct", "array", "tuple", "bytes"]
        return [type(value) for value in values] == names

    assert.eq(program(probe, "rawtracepoint").run([1]), 1)

def test_addresses_and_users():
    assert.eq([names.ip(names.parse_ip(text)) for text in ["10.0.0.1", "fe80::1"]], ["10.0.0.1", "fe80::1"])
    assert.fails(lambda: names.parse_ip("10.0.0"), "is not an IP address")
    assert.eq((names.mac(b"\x02\x00\x00\x00\x00\x2a"), names.user(0), names.user(3999999999)), ("02:00:00:00:00:2a", "root", None))
