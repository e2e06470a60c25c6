load("helpers.star", "built", "check")

def test_globals_in_probes():
    for binary in built("globals-*"):
        sold, settings, motto = [user.var(binary, name) for name in ["shop::sold", "settings", "motto"]]
        index = user.var("libc", "optind", btf.s32)
        check(binary, [
            ("uprobe:%:sell", lambda c: (sold.value, settings.value.name, str(motto.value)), [(-1, "first", "Written"), (4, "first", "Written")]),
            ("uretprobe:%:sell", lambda c: sold.address[0], [4, 7]),
            ("uprobe:libc:getppid", lambda c: (index.value, settings.value.limit), [(42, 14)]),
            ("tracepoint:syscalls:sys_enter_getppid", lambda c: user.var(binary, "shop::sold").value, [7]),
            ("uprobe:%:sell", lambda c: index.value, "give user.var the pid="),
        ])

def test_globals_in_the_script():
    for binary in built("globals-*"):
        child = spawn([binary, "stop"])
        settings = user.var(binary, "settings", pid = child.pid)
        assert.eq(settings.value.limit, 3)
        child.start()
        while "T (stopped)" not in os.read_file("/proc/%d/status" % child.pid):
            sleep(0.01)
        index, motto = user.var("libc", "optind", btf.s32, pid = child.pid), user.var(binary, "motto", pid = child.pid)
        assert.eq((settings.value.limit, index.value, user.read(motto.value, btf.string(8), child.pid)), (14, 42, "Written"))
        assert.fails(lambda: user.read(8, btf.u8, child.pid), "does not have 1 bytes at 0x8")
        seen = maps.counter()
        link = attach("tracepoint:syscalls:sys_enter_getuid", lambda ctx: seen[index.value].add(), pid = child.pid)
        run(["sh", "-c", "kill -CONT %d" % child.pid])
        child.wait()
        assert.eq((seen.items(), link.errors), ([(42, 1)], {}))

def test_a_variable_is_not_read_in_another_program():
    sold, seen = user.var(built("globals-pie")[0], "shop::sold"), maps.counter()
    child = spawn(["echo"], capture = True)
    link = attach("tracepoint:syscalls:sys_enter_write", lambda ctx: seen[sold.value].add(), pid = child.pid)
    child.wait()
    assert.eq((seen.items(), link.errors.values()), ([], [1]))

def test_refused_variables():
    binary = built("globals-pie")[0]
    assert.fails(lambda: user.var(binary, "setings"), "did you mean settings")
    assert.fails(lambda: user.var(binary, "own"), "thread-local")
    assert.fails(lambda: user.var(binary, "shop::sold", btf.string(16)), "has 8 bytes")
    assert.fails(lambda: user.var(binary, "settings").value, "give user.var a pid=")

def test_registers_and_instruction_pointer():
    binary = built("globals-fixed")[0]
    listing = run(["objdump", "-d", "--no-show-raw-insn", binary], capture = True).stdout.splitlines()
    address = lambda line: int(line.split()[0].strip(":"), 16)
    entry = [address(line) for line in listing if line.endswith("<sell>:")][0]
    returns = [address(listing[i + 1]) for i, line in enumerate(listing) if "call" in line and "<sell>" in line]
    check(binary, [
        ("uprobe:%:sell", lambda c: (c.regs.di & 0xff, c.regs.ip, c.ip), [(5, entry, entry), (2, entry, entry)]),
        ("uretprobe:%:sell", lambda c: (c.regs.ax & 0xff, c.ip), [(4, returns[0]), (7, returns[1])]),
        ("tracepoint:syscalls:sys_enter_getppid", lambda c: c.regs.ax, "only kprobes, uprobes"),
    ])
    check(built("markers-gcc-O2")[0], [("usdt:%:shop:open", lambda c: c.ip == c.regs.ip and c.regs.sp != 0, [True])])

def test_interfaces_and_results_in_go():
    for binary in built("interfaces-go-*"):
        served = user.var(binary, "main.served")
        check(binary, [
            ("uprobe:%:main.take", lambda c: (c.v, c.j.failure), [("int", "*errors.errorString"), ("", "main.late"), ("string", "")]),
            ("uretprobe:%:main.take", lambda c: c.ret, [(8, "*io/fs.PathError"), (9, ""), (10, "*errors.joinError")]),
            ("uprobe:%:main.take", lambda c: served.value if c.err else 0, [7, 0, 9]),
        ])

def test_goroutine_ids():
    for binary in built("*interfaces-go*"):
        child, ids = spawn([binary], capture = True), maps.counter()
        hooks = ["%s:%s:main.work" % (kind, binary) for kind in ["uprobe", "uretprobe"]]
        attach(hooks, lambda ctx: ids[current.goroutine].add(), pid = child.pid)
        assert.eq([(int(id), 2) for id in child.wait().stdout.split()], ids.items())
    check(built("globals-pie")[0], [("uprobe:%:sell", lambda c: current.goroutine, "in Go code")])
