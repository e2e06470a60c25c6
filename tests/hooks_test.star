"""Each kind of hook, patterns, filters and links, with hand assembly."""

load("workload.star", "writer")

WRITE = "tracepoint:syscalls:sys_enter_write"
NOTHING = [asm.mov(R0, 1), asm.exit()]

def new_counts(slots = 1):
    return maps.array(value = btf.u64, max_entries = slots)

def increment(counts, key = [asm.mov(R0, 0)]):
    """Instructions that add one to the slot whose number `key` leaves in R0."""
    return [
        key,
        asm.stx(R10, -4, R0, size = 4),
        asm.map(R1, counts),
        asm.mov(R2, R10),
        asm.add(R2, -4),
        asm.call("map_lookup_elem"),
        asm.jeq(R0, 0, "out"),
        asm.mov(R1, 1),
        asm.atomic("add", R0, 0, R1),
        asm.label("out"),
        asm.mov(R0, 0),
        asm.exit(),
    ]

def count_writes(hook):
    """Counts 20 writes of one child, while another writes too."""
    counts, child = new_counts(), writer(20)
    link = attach(hook, increment(counts), pid = child.pid)
    writer(7).wait()
    child.wait()
    return counts[0], link

def by_hook(hooks):
    counts, child = new_counts(64), writer(20)
    link = attach(hooks, increment(counts, asm.call("get_attach_cookie")), pid = child.pid)
    child.wait()
    return {hook.split(":")[-1]: counts[i] for i, hook in enumerate(link.hooks)}

def test_section_names():
    count, link = count_writes("tp/syscalls/sys_enter_write")
    assert.eq((count, link.hooks, link.skipped), (20, [WRITE], {}))

def test_raw_tracepoints():
    for hook in ("rawtracepoint:sched_process_exit", "tp_btf/sched_process_exit"):
        count, link = count_writes(hook)
        assert.eq((count, link.missed), (1, 0))

def test_fexit():
    assert.eq(count_writes("fexit:vfs_write")[0], 20)

def test_syscall_alias():
    counts, child = new_counts(), spawn(["sh", "-c", "echo $PPID"], capture = True)
    wrapper = kernel.hooks("kprobe:__*64_sys_getppid") or ["kprobe:getppid"]
    attach([wrapper[0], wrapper[0].replace("kprobe", "fentry")], increment(counts), pid = child.pid)
    seen = new_counts()
    attach("tracepoint:syscalls:sys_enter_getppid", increment(seen), pid = child.pid)
    child.wait()
    assert.gt(seen[0], 0)
    assert.eq(counts[0], 2 * seen[0])

def test_uprobes_in_a_library():
    for hook in ("uprobe:libc:write", "uretprobe:c:write"):
        assert.eq(count_writes(hook)[0], 20)

def test_uprobe_in_a_program_on_path():
    counts, child = new_counts(), spawn(["bash", "-c", ":; :; :"])
    attach("uprobe:bash:colon_builtin", increment(counts), pid = child.pid)
    child.wait()
    assert.eq(counts[0], 3)

def test_two_names_of_one_function_count_once():
    count, link = count_writes(["uprobe:libc:write", "uprobe:libc:__write", "uprobe:libc:write"])
    assert.eq((count, len(link.hooks)), (20, 1))

def test_list_of_kinds():
    count, link = count_writes([WRITE, "rawtracepoint:sched_process_exit", "uprobe:libc:write"])
    assert.eq((count, len(link.programs)), (41, 3))

def test_tracepoint_pattern():
    assert.eq(by_hook("tracepoint:syscalls:sys_enter_write*"), {"sys_enter_write": 20, "sys_enter_writev": 0})

def test_kprobe_pattern():
    counts = by_hook("kprobe:vfs_write*")
    assert.eq((counts["vfs_write"], counts["vfs_writev"]), (20, 0))

def test_fentry_pattern():
    count, link = count_writes("fentry:vfs_write*")
    assert.eq(count, 20)
    assert.contains(link.hooks, "fentry:vfs_write")

def test_uprobe_pattern():
    counts = by_hook("uprobe:libc:write*")
    assert.eq((counts["write"], counts["writev"]), (20, 0))

def test_a_pattern_may_make_tail_calls():
    counts, table, child = new_counts(), maps.prog_array(), writer(20)
    table[0] = program(increment(counts), "uprobe")
    attach("uprobe:libc:write*", [asm.map(R2, table), asm.mov(R3, 0), asm.call("tail_call"), NOTHING], pid = child.pid)
    child.wait()
    assert.eq(counts[0], 20)

def test_pattern_reports_what_it_skipped():
    link = attach(["uprobe:libc:?ettimeofday"], NOTHING, pid = writer(1).pid)
    assert.eq([hook.split(":")[-1] for hook in link.hooks], ["settimeofday"])
    assert.contains([why for hook, why in link.skipped.items() if hook.endswith(":gettimeofday")][0], "IFUNC")

def test_profile_samples_only_the_chosen_process():
    busy, idle = new_counts(), new_counts()
    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "status=none"])
    held = writer(1)
    attach("profile:hz:499", increment(busy), pid = child.pid)
    attach("profile:ms:2", increment(idle), pid = held.pid)
    child.start()
    while busy[0] < 3:
        sleep(0.01)
    child.kill()
    assert.eq(idle[0], 0)

def count_in_cgroups(top, counts):
    children = [writer(1, cgroup = top), writer(10, cgroup = top + "/inner"), writer(100)]
    attach(WRITE, increment(counts), cgroup = cgroup.open(top))
    for child in children[1:]:
        attach(WRITE, increment(counts, [asm.mov(R0, 1)]), cgroup = top, pid = child.pid)
    for child in children:
        child.wait()

def test_cgroup_includes_descendants():
    counts = new_counts(2)
    mounts = [line.split(" ") for line in os.read_file("/proc/self/mounts").splitlines()]
    top = "%s/bpfsh-hooks-%d" % ([mount[1] for mount in mounts if mount[2] == "cgroup2"][0], os.pid)
    run(["mkdir", top, top + "/inner"])
    _, error = catch(lambda: count_in_cgroups(top, counts))
    run(["rmdir", top + "/inner", top], check = not error)
    assert.eq((error, counts.values()), (None, [11, 10]))

def test_filter_keeps_context_labels_and_lines():
    counts, child = new_counts(8), writer(20, size = 5)
    size = [asm.label("chosen"), asm.ldx(R0, R1, 32), asm.label("other")]
    link = attach(WRITE, asm.func("sizes", increment(counts, size)), pid = child.pid)
    child.wait()
    assert.eq(counts[5], 20)
    assert.eq(link.program.funcs, ["sizes"])
    assert.true(any(["asm.ldx(R0, R1, 32)" in line.text for line in link.program.lines]))

def test_loaded_program():
    counts, child = new_counts(), writer(20)
    prog = program(increment(counts), WRITE)
    attach(prog, pid = child.pid)
    child.wait()
    assert.eq(counts[0], 20)
    assert.fails(lambda: attach("rawtracepoint:sys_enter", prog), "is a tracepoint program")

def test_detach():
    counts, child = new_counts(), writer(20)
    link = attach("rawtracepoint:sched_process_exit", increment(counts), pid = child.pid)
    link.detach()
    link.detach()
    child.wait()
    assert.eq((counts[0], link.missed, link.errors), (0, 0, {}))
    assert.fails(lambda: link.program.id, "closed")

def test_detach_delivers_queued_events():
    events, seen = maps.stream(btf.u64, kind = "ringbuf"), []
    emit = [asm.stx(R10, -8, 7), asm.map(R1, events), asm.mov(R2, R10), asm.add(R2, -8), asm.mov(R3, 8), asm.mov(R4, 0), asm.call("ringbuf_output")]
    child = writer(20)
    link = attach(WRITE, [emit, NOTHING], pid = child.pid)
    child.wait()
    events.on(seen.append)
    link.detach()
    assert.eq(seen, [7] * 20)

def test_failed_list_leaves_nothing_attached():
    counts, child = new_counts(), writer(20)
    assert.fails(lambda: attach([WRITE, "rawtracepoint:sys_entr"], increment(counts), pid = child.pid), "did you mean sys_enter")
    child.wait()
    assert.eq(counts[0], 0)

def test_nothing_is_left_after_kill():
    hooks = [WRITE, "uprobe:libc:write"] + (["kprobe:vfs_write"] if kernel.has("kprobe") else [])
    attach(WRITE, NOTHING, pid = os.pid)  # skips without privileges
    script = """
link = attach(%r, [asm.mov(R0, 1), asm.exit()], pid = os.pid)
run(["sh", "-c", "echo %%r; kill -9 %%d" %% ([p.id for p in link.programs], os.pid)])
""" % hooks
    ids = json.decode(run(["/proc/%d/exe" % os.pid, "-e", script], capture = True, check = False).stdout)
    assert.eq(len(ids), len(hooks))
    for _ in range(600):
        if not [p for p in kernel.programs() if p.id in ids]:
            return
        sleep(0.05)
    fail("still loaded:", ids)

def test_errors():
    attach("rawtracepoint:sched_process_exit", NOTHING, pid = os.pid)  # skips without privileges
    for hook, want in {
        "tracepoint:sched:sched_swich": "no such tracepoint; did you mean sched:sched_switch",
        "tracepoint:signal:sched_switch": "did you mean sched:sched_switch",
        "tracepoint:sched:nothing*": "matches nothing",
        "tracepoint": "write it as tracepoint:CATEGORY:NAME",
        "rawtracepoint:sys_enter_write": "use tracepoint:syscalls:sys_enter_write",
        "uprobe:libc:maloc": "did you mean .*malloc",
        "uprobe:libc:time": "IFUNC",
        "uprobe:libc:write+99999": "past the end",
        "uprobe:no-such-program:main": "neither a program on PATH nor a shared library",
        "uprobe:/etc/passwd:main": "not an ELF",
        "software:page-fault:1": "did you mean page-faults",
        "software:cycles:1": "use hardware:cycles:1",
        "software:page-faults": "how often",
        "profile:us:1": "shortest interval",
    }.items():
        assert.fails(lambda: attach(hook, NOTHING, pid = os.pid), want)
    assert.fails(lambda: attach(WRITE, NOTHING, pid = 0), "not a process id")
    assert.fails(lambda: attach(WRITE, NOTHING, pid = (1 << 31) - 1), "no process")
    assert.fails(lambda: attach([], NOTHING), "empty")
    assert.fails(lambda: attach(WRITE, [asm.ldx(R0, R1, 400), asm.exit()], pid = os.pid), "past the tracepoint's last field")

def test_untraceable_function():
    attach("kprobe:vfs_write", NOTHING, pid = os.pid)  # skips without kprobes
    assert.fails(lambda: attach("kprobe:do_int3", NOTHING), "not traceable")
    assert.fails(lambda: attach("kprobe:vfs_write+1", NOTHING), "not the start of an instruction")
    assert.eq([kernel.has(h) for h in ("kprobe", "kprobe:vfs_write", "kprobe:exc_int3", "kprobe:vfs_wrote")], [True, True, False, False])

def test_asking_the_kernel():
    assert.eq(kernel.hooks("tracepoint:sched:sched_swi*"), ["tracepoint:sched:sched_switch"])
    assert.eq(kernel.hooks("uprobe:libc:mallop?"), ["uprobe:libc:mallopt"])
    assert.eq([kernel.has(h) for h in (WRITE, WRITE + "x", "raw_tp/sys_enter", "raw_tp/none", "software:cs")], [True, False, True, False, True])
    assert.eq(kernel.release, os.read_file("/proc/sys/kernel/osrelease").strip())
    assert.true(set(kernel.cpus).issubset(kernel.possible_cpus))

def test_symbol():
    address = int(run(["grep", "-m1", " T vfs_read$", "/proc/kallsyms"], capture = True).stdout.split(" ")[0], 16)
    assert.eq([kernel.symbol(a) for a in (address, address + 9, address - (1 << 64), 4096)], ["vfs_read"] * 3 + [None])

def test_what_is_loaded():
    counts = maps.array(value = btf.u64, max_entries = 3, name = "listed")
    prog = program(increment(counts), "rawtracepoint", name = "lister")
    assert.eq([(p.name, p.type, p.maps) for p in kernel.programs() if p.id == prog.id], [("lister", "raw_tracepoint", [counts.id])])
    [row] = [p for p in kernel.programs() if p["id"] == prog.id]
    assert.eq((row["name"], "tag" in row, "nope" in row, 1 in row), ("lister", True, False, False))
    assert.fails(lambda: row["nope"], "nope")
    assert.eq([(m.name, m.type, m.value_size, m.max_entries) for m in kernel.maps() if m.id == counts.id], [("listed", "array", 8, 3)])
