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
