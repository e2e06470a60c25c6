"""What probes print, and what bpfsh says of their errors when it ends."""

BPFSH = "/proc/%d/exe" % os.pid

def script(code):
    return run([BPFSH, "-e", code], capture = True)

USER_STRING = r"""
def on_open(ctx):
    path = ctx.filename
    if str(path) == "/dev/null":
        printf("%s|%-10s|%.4s|%d\n", path, path, path, path - int(path))
        print(path, "%s!" % path, "%d %s" % (1, path), "{} {p}".format(path, p = path), sprintf("%10s", path))
        print("%d" % path, sprintf("%d", path), int(path), hex(path), "0x%x" % path)

child = spawn(["cat", "/dev/null"])
attach("tracepoint:syscalls:sys_enter_openat", on_open, pid = child.pid)
child.wait()
"""

def test_a_char_pointer_prints_as_its_string_unless_a_number_is_asked_for():
    got = script(USER_STRING)
    columns, strings, numbers = got.stdout.splitlines()
    assert.eq(columns, "/dev/null|/dev/null |/dev|0")
    assert.eq(strings, "/dev/null /dev/null! 1 /dev/null /dev/null /dev/null  /dev/null")
    assert.eq(len(set([int(number, 0) for number in numbers.split()])), 1)

KERNEL_STRINGS = r"""
def probe(ctx):
    name = current.task.fs.root.dentry.d_name.name  # const unsigned char *
    printf("%s %s %s\n", name, cast(name, btf.pointer(btf.typedef("letter", btf.char))), str(name))
    printf("[%s] %s\n", cast(ctx.arg0, btf.pointer(btf.char)), cast(ctx.arg0, btf.pointer(btf.u32)))

program(probe, "rawtracepoint").run(args = [8])
"""

def test_kernel_strings_print_and_a_bad_pointer_is_counted():
    got = script(KERNEL_STRINGS)
    names, bad = got.stdout.splitlines()
    assert.eq(names.split(), [names.split()[2]] * 3)
    assert.eq(bad, "[] 0x8")
    assert.contains(got.stderr, "memory read failed")

LOSSES_AFTER_A_LOOK = """
full, ring = maps.counter(max_entries = 1), maps.stream(size = 4096)

def probe(ctx):
    full[ctx.arg0] += 1
    ring.emit(name = str(current.task.fs.root.dentry.d_name.name, 3000), bad = str(ctx.arg1))

prog = program(probe, "rawtracepoint")

def fire(keys):
    for key in keys:
        prog.run(args = [key, 0])

fire(range(3))
print(full.lost, ring.lost, prog.errors.values())
fire(range(3, 8))
ring.read()
"""

def test_losses_after_a_look_are_warned_of():
    got = script(LOSSES_AFTER_A_LOOK)
    assert.eq(got.stdout, "2 2 [3]\n")
    assert.eq(len(got.stderr.splitlines()), 3)
    for words in ("lost 7 updates", "lost 7 records", "5 times since the script last looked"):
        assert.contains(got.stderr, words)

NAMES_AND_POINTERS = r"""
pair = btf.struct("pair", {"next": btf.pointer(btf.u64), "n": btf.u32})

def probe(ctx):
    print(names.errno(ctx.arg0), names.signal(ctx.arg0), "<" + names.errno(ctx.arg1) + ">", names.ip(ctx.arg2))
    p = cast(ctx.arg1, btf.pointer(btf.u64))
    print(p, (p, 1), "%s %d" % (p, p), "{}".format(p), sprintf("%8s|%x", p, p), int(p))
    held = bpf.buffer(pair)
    held.next, held.n = p, 16
    print(held)
    print(current.comm[:0] + "x\t")

program(probe, "rawtracepoint").run(args = [2, 4096, 0x0100007f])
"""

def test_names_and_pointers_print():
    assert.eq(script(NAMES_AND_POINTERS).stdout.splitlines(), [
        "ENOENT SIGINT <4096> 127.0.0.1",
        "0x1000 (0x1000, 1) 0x1000 4096 0x1000   0x1000|1000 4096",
        "record(next = 0x1000, n = 16)",
        "x\t",
    ])

WALL_TIME = """
prog = program(lambda: print(time.now().unix_nano, time.now().format("2006")), "rawtracepoint")
before = time.now()
prog.run()
print(before.unix_nano, time.now().unix_nano, before.year)
"""

def test_the_wall_time_prints():
    lines = sorted([[int(word) for word in line.split()] for line in script(WALL_TIME).stdout.splitlines()], key = len)
    (event, year), (before, after, script_year) = lines
    slack = 1000000000  # the two clocks are read one after the other
    assert.true(before - slack < event and event < after + slack)
    assert.eq(year, script_year)

WHOLE_CONTEXT = """
child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=3", "count=1", "status=none"])
attach(["tracepoint:syscalls:sys_enter_write", "tracepoint:syscalls:sys_exit_write"], lambda ctx: print(ctx), pid = child.pid)
attach("tracepoint:sched:sched_process_exit", lambda ctx: printf("%s\\n", ctx), pid = child.pid)
child.wait()
"""

def test_a_context_has_its_strings_in_the_script():
    got, child = [], spawn(["stat", "-f", "/nonesuch"], capture = True)
    attach("tracepoint:syscalls:sys_exit_statfs", lambda ctx: in_script(got.append, ctx), pid = child.pid)
    child.wait(check = False)
    assert.eq((got[-1].keys(), got[-1]["pathname"], got[-1]["ret"]), (["pathname", "buf", "ret"], "/nonesuch", -2))

def test_a_whole_context_prints():
    got = script(WHOLE_CONTEXT)
    entered, returned, ended = got.stdout.splitlines()
    assert.true(re.fullmatch(r"ctx\(.*fd = 1, buf = 0x[0-9a-f]+, count = 3\)", entered), entered)
    assert.true(re.fullmatch(r"ctx\(.*fd = 1, buf = 0x[0-9a-f]+, count = 3, ret = 3\)", returned), returned)
    assert.contains(ended, 'ctx(comm = "dd", pid = ')
    assert.eq(got.stderr, "")
