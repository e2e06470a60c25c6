"""Objects that elf.save writes, as bpftool and elf.open load them."""

TASK = btf.kernel["struct task_struct"]
RETURN_0 = [asm.mov(R0, 0), asm.exit()]

def scratch():
    return "bin/saved-%d-%s.o" % (os.pid, kernel.release)

def raw(code):
    return program(code, "rawtracepoint")

def reopened(**programs):
    """Saves programs, has libbpf load them too, and gives what elf.open makes of the file."""
    path = scratch()
    elf.save(path, programs)
    obj = elf.open(path)
    command = 'mount -t bpf bpf /sys/fs/bpf && bpftool prog loadall "$0" /sys/fs/bpf/saved'
    loaded = run(["unshare", "-m", "sh", "-c", command, path], check = False, capture = True)
    run(["rm", path])
    assert.eq((loaded.status, loaded.stderr), (0, ""))
    return obj

def refused(code, message, hook = "rawtracepoint"):
    prog = code if type(code) == "program" else program(code, hook)
    assert.fails(lambda: elf.save(scratch(), {"p": prog}), message)
    assert.eq(run(["test", "-e", scratch()], check = False).status, 1)

def test_assembly_keeps_its_functions_lines_and_maps():
    total, calls = maps.var(100), maps.array(value = btf.u64, max_entries = 3, name = "calls")
    step = asm.func("step", params = {"i": btf.u32, "unused": btf.pointer(btf.u8)}, body = [
        asm.map_value(R2, total),
        asm.atomic("add", R2, 0, R1),
        RETURN_0,
    ])
    seven = asm.func("seven", [asm.mov(R0, 7), asm.exit()], returns = btf.s32, linkage = "global")
    first = raw([
        asm.ldx(R1, R1, 0).with_source("loop(n);", file = "sum.c", line = 3),
        asm.func_ref(R2, step),
        asm.parse("r3 = 0\nr4 = 0\ncall bpf_loop\nr1 = map[c]", maps = {"c": calls}),
        asm.call(seven),
        asm.exit(),
    ])
    live = reopened(first = first, second = raw([asm.call(seven), asm.exit()])).create()
    assert.eq([live.programs["first"].run([5]), live.programs["second"].run()], [7, 7])
    assert.eq((live.variables["total"].value, total.value), (110, 100))
    assert.eq(sorted(live.programs["first"].funcs), ["first", "seven", "step"])
    line = live.programs["first"].lines[0]
    assert.eq((line.file, line.line, line.text), ("sum.c", 3, "loop(n);"))
    assert.eq(live.maps["calls"].items(), [(0, 0), (1, 0), (2, 0)])

def test_a_compiled_function_keeps_its_maps_and_counts_its_errors():
    counts, sizes = maps.counter(name = "counts"), maps.hist(name = "sizes")
    recent, events = maps.lru_hash(name = "recent"), maps.stream(name = "events")

    def probe(ctx):
        for i in range(ctx.arg0):
            counts[i % 2] += 1
        sizes.add(ctx.arg0)
        recent[current.comm] = current.task.tgid
        events.emit(n = ctx.arg0, zero = cast(8, btf.pointer(btf.u64))[0])

    prog = raw(probe)
    prog.run([3])
    counts.drain()
    events.read()
    assert.eq(len(prog.errors), 1)
    live = reopened(probe = prog).create()
    stream = live.maps["events"].stream(live.types["events_record"])
    live.programs["probe"].run([5])
    assert.eq(live.maps["counts"].totals(), {0: 3, 1: 2})
    assert.eq(live.maps["recent"].values(), [raw(lambda ctx: current.task.tgid).run()])
    assert.eq([record.n for record in stream.read()], [5])
    assert.eq([n for n in live.variables["probe_errors"].value if n], [1])

def test_a_perf_stream_is_sized_by_its_loader():
    events = maps.stream(kind = "perf", name = "events")
    obj = reopened(emit = raw(lambda ctx: events.emit(n = ctx.arg0)))
    assert.eq(obj.maps["events"].max_entries, 0)
    live = obj.create()
    stream = live.maps["events"].stream(live.types["events_record"])
    live.programs["emit"].run([9])
    assert.eq([record.n for record in stream.read()], [9])

def test_tail_calls_and_maps_of_maps():
    table = maps.new("prog_array", max_entries = 4, name = "table")
    outer = maps.new("array_of_maps", inner = maps.array(value = btf.u64), name = "outer")
    first = raw([asm.map(R2, outer), asm.map(R2, table), asm.mov(R3, 2), asm.call(12), RETURN_0])
    second = raw([asm.mov(R0, 42), asm.exit()])
    table[2] = second
    refused(first, "slot 2 of map table holds a program that is not being saved")
    assert.eq(reopened(first = first, second = second).create().programs["first"].run(), 42)

def test_a_program_from_an_object_keeps_its_relocations():
    live = elf.open("tests/testdata/elf/features.bpf.o").create(["relocated", "compute", "version"])
    live.variables["offset"].value = 50
    refused(live.programs["version"], "__kconfig variable cannot be saved")
    again = reopened(a = live.programs["relocated"], b = live.programs["compute"]).create()
    assert.eq((again.programs["a"].run(), again.programs["b"].run([3, 5])), (1, 50 + 10 + 6))

def test_sections():
    hooks = {
        "tracepoint:sched:sched_switch": "tracepoint/sched/sched_switch",
        "rawtracepoint:task_rename": "raw_tp/task_rename",
        "tp_btf:task_rename": "tp_btf/task_rename",
        "kprobe": "kprobe",
        "profile:hz:9": "perf_event",
        "iter:task": "iter/task",
        "xdp": "xdp",
        "tc": "tc",
        "socket_filter": "socket",
        "cgroup_skb": "cgroup/skb",
    }
    obj = reopened(**{"p%d" % i: program(lambda ctx: None, hook) for i, hook in enumerate(hooks)})
    assert.eq([p.section for p in obj.programs.values()], hooks.values())

def test_the_arguments_of_hooks():
    last = maps.var(0)

    def switched(ctx):
        last.value = ctx.next_pid + len(ctx.prev_comm)

    def woken(ctx):  # its struct is named after its class
        last.value = ctx.target_cpu

    def raw_switched(ctx):
        last.value = ctx.next.tgid

    obj = reopened(
        a = program(switched, "tracepoint:sched:sched_switch"),
        b = program(woken, "tracepoint:sched:sched_wakeup"),
        c = program(raw_switched, "tp_btf:sched_switch"),
    )
    assert.true(obj.types["struct trace_event_raw_sched_wakeup_template"].has("target_cpu"))
    assert.eq(obj.types["btf_trace_sched_switch"].kind, "typedef")

def test_assembly_gets_relocations_or_is_refused():
    switch, tgid = btf.kernel["struct trace_event_raw_sched_switch"], TASK.offsetof("tgid")
    field = [asm.ldx(R0, R1, switch.offsetof("next_pid"), size = 4), asm.exit()]
    obj = reopened(field = program(field, "tracepoint:sched:sched_switch"))
    assert.true(obj.types["struct trace_event_raw_sched_switch"].has("next_pid"))
    argument = [asm.ldx(R2, R1, 8), asm.ldx(R0, R2, tgid, size = 4), RETURN_0]
    obj = reopened(argument = program(argument, "tp_btf:sched_switch"))
    assert.true(obj.types["struct task_struct"].has("tgid"))

    half = [asm.call("get_current_task_btf"), asm.ldx(R0, R0, tgid, size = 2), asm.exit()]
    refused(half, "offset in struct task_struct cannot be saved")
    in_callee = asm.func("plus", [asm.add(R1, tgid), RETURN_0])
    by_address = [asm.call("get_current_task"), asm.mov(R1, R0), asm.call(in_callee), asm.exit()]
    refused(by_address, "offset in struct task_struct cannot be saved")
    compiled = raw(lambda ctx: current.task.tgid)
    refused(asm.parse(compiled.disassemble(), maps = compiled), "offset in struct task_struct")
    refused([asm.add(R1, 8), RETURN_0], "tracepoint's record", "tracepoint:sched:sched_switch")

def test_what_belongs_to_this_kernel_is_refused():
    counts, address = maps.counter(), kernel.address("schedule")
    refused(lambda ctx: ctx.arg0 == address, "an address in schedule, and differs on every boot")
    refused([asm.mov(R0, address), asm.exit()], "an address in schedule")
    refused([asm.mov(R0, 0xffff888004588c10), asm.exit()], "an address in the kernel's memory")
    refused(lambda ctx: len(kernel.cpus), "kernel.cpus cannot be saved")
    refused(lambda ctx: TASK.offsetof("pid"), ".offsetof of struct task_struct cannot be saved")
    refused(lambda ctx: btf.kernel.constant("PIDTYPE_MAX"), "an enum's constant cannot be saved")
    refused(lambda ctx: hasattr(current.task, "state"), "this kernel lacks the member")
    refused(lambda ctx: len(kernel.path(current.task.fs.pwd)), "kernel.path cannot be saved")
    refused(raw(raw(lambda ctx: current.task.tgid).instructions), "compiled for this kernel")
    refused(lambda ctx: counts[current.kstack].add(), "a stack cannot be saved")
    reopened(masks = raw([asm.mov(R0, -4096), asm.mov(R1, 0xffff000000000000), asm.exit()]))

def test_what_needs_bpfsh_is_refused():
    wanted, recorder = maps.hash(name = "wanted"), maps.stream(overwrite = True)
    refused(lambda ctx: print(1), r"save_test.star:\d+:\d+: print cannot be saved")
    refused(lambda ctx: exit(), "exit cannot be saved")
    refused(lambda ctx: recorder.emit(1), "overwrites cannot be saved")
    refused(lambda ctx: ctx.elapsed, "second probe", "tracepoint:raw_syscalls:sys_exit")
    refused(lambda ctx: None, "a section names one", "tracepoint:sched:sched_wak*")
    refused(kernel.program(raw(RETURN_0).id), "only what bpfsh loaded")
    refused(attach("rawtracepoint:task_rename", RETURN_0, pid = os.pid).program, "link's filter")
    refused(attach("rawtracepoint:task_rename", lambda ctx: 0, pid = os.pid).program, "link's filter")

    lookup = raw(lambda ctx: wanted.get(ctx.arg0, 0))
    wanted[1] = 1
    refused(lookup, "map wanted cannot be saved: it has entries")
    wanted.clear()
    reopened(lookup = lookup)

def test_a_function_whose_constants_have_changed_is_refused():
    limits = [1]
    prog = raw(lambda ctx: limits[0])
    limits[0] = 2
    refused(prog, "have changed since its program was loaded")

def test_bad_arguments():
    assert.fails(lambda: elf.save(scratch(), {}), "programs is empty")
    assert.fails(lambda: elf.save(scratch(), {"a b": raw(RETURN_0)}), "a name that C allows")
    assert.fails(lambda: elf.save(scratch(), {"a": RETURN_0}), r"give program\(code, hook\)")

def test_cells_are_laid_out_as_the_objects_version_says():
    sizes = maps.hist(name = "sizes")
    obj = reopened(probe = raw(lambda ctx: sizes.add(cast(ctx.arg0, btf.s64))))
    assert.eq(obj.types.constant("BPFSH_OBJECT_VERSION"), 1)
    live = obj.create()
    for sample in [5, -9]:
        live.programs["probe"].run([sample], cpu = kernel.cpus[0])
    cell, top = live.maps["sizes"][0][kernel.cpus[0]], 1 << 63
    assert.eq(dict(cell).keys()[:5], ["count", "sum", "wraps", "min_code", "max_code"])
    assert.eq((cell.sum, cell.wraps, cell.max_code ^ top, ~(cell.min_code ^ top)), (-4, 0, 5, -9))
    assert.eq([i for i, n in enumerate(cell.buckets) if n], [3, 65 + 4])
    assert.eq(live.variables["sizes_ctl"].value, [0, 0, 0])
