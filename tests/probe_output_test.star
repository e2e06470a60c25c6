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
    assert.eq(bad, "[] 8")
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
