"""Compiled probes on each kind of hook, with the types of the running kernel."""

load("workload.star", "writer")

def collect(hook, expression, child, check = True):
    """Returns what expression(ctx) gives on each event of a held child."""
    results = maps.stream(size = 1 << 20)
    link = attach(hook, lambda ctx: results.emit(value = expression(ctx)), pid = child.pid)
    child.wait(check = check)
    assert.eq((link.errors, results.lost), ({}, 0))
    return [record.value for record in results.read()]

def failing_writer():
    return spawn(["dd", "if=/dev/zero", "of=/dev/full", "count=1", "bs=9", "status=none"], capture = True)

def syscall_wrapper(name):
    return (kernel.hooks("kprobe:__*64_sys_" + name) or ["kprobe:" + name])[0]

def test_latency_of_reads():
    start = maps.hash()
    latency = maps.hist()

    def on_enter(ctx):
        start[current.tid] = nsecs()

    def on_exit(ctx):
        if current.tid in start:
            latency[current.comm].add(nsecs() - start.pop(current.tid))

    child = writer(25)
    reads = maps.counter()
    attach("tracepoint:syscalls:sys_enter_read", lambda ctx: reads.add(), pid = child.pid)
    attach("kprobe:ksys_read", on_enter, pid = child.pid)
    attach("kretprobe:ksys_read", on_exit, pid = child.pid)
    child.wait()
    assert.eq((latency["dd"].count, len(start)), (reads.total(), 0))
    assert.gt(latency["dd"].min, 0)

def test_syscall_tracepoint_fields_have_their_sign_and_user_memory_reads():
    child = spawn(["cat", "/proc/self/comm"], capture = True)

    def opened(ctx):
        return ctx.dfd, str(ctx.filename) if ctx.filename[0] == ord("/") else ""

    results = maps.stream()
    link = attach("tracepoint:syscalls:sys_enter_openat", lambda ctx: results.emit(opened(ctx)), pid = child.pid)
    child.wait()
    link.errors  # the loader's paths may lie in pages that it has not touched yet
    assert.eq(results.read()[-1], (-100, "/proc/self/comm"))

def test_bytes_of_a_run_time_length():
    child = spawn(["printf", "a\\000b"], capture = True)
    assert.eq(collect("tracepoint:syscalls:sys_enter_write", lambda ctx: bytes(ctx.buf, ctx.count), child), [b"a\0b"])

def test_data_loc_strings_and_arrays():
    child = spawn(["sh", "-c", "exec /bin/true"])
    got = collect(["tracepoint:sched:sched_process_exec", "tracepoint:sched:sched_process_exit"], lambda ctx: ctx.filename if hasattr(ctx, "filename") else "exit " if ctx.comm == "true" else "", child)
    assert.eq(got, ["/bin/true", "exit "])

def test_raw_tracepoints_are_typed():
    for hook in ("rawtracepoint:sched_process_exit", "tp_btf/sched_process_exit"):
        assert.eq(collect(hook, lambda ctx: (ctx.p.comm, ctx.p == current.task, ctx.arg0 == ctx.p), writer(1)), [("dd", True, True)])

def check_write_arguments(hook):
    got = collect(hook, lambda ctx: (ctx.count, ctx.arg2, ctx.file.f_inode.i_rdev, ctx.buf[1], ctx.pos[0]), writer(2, size = 7))
    assert.eq(got, [(7, 7, 1 << 20 | 3, 0, 0)] * 2)

def test_kprobe_arguments():
    check_write_arguments("kprobe:vfs_write")

def test_kprobe_arguments_beyond_the_sixth():
    def on_stack(ctx):  # Linux 6.1 has one parameter fewer
        last = ctx.arg8 if hasattr(ctx, "vm_flags") else ctx.arg7
        return ctx.uf == last, ctx.uf.next == ctx.uf, ctx.populate != ctx.uf

    assert.eq(set(collect("kprobe:do_mmap", on_stack, spawn(["true"]))), set([(True, True, True)]))

def test_fentry_arguments():
    check_write_arguments("fentry:vfs_write")

def test_fexit_has_arguments_and_a_signed_result():
    assert.eq(collect("fexit:vfs_write", lambda ctx: (ctx.count, ctx.ret), failing_writer(), check = False)[0], (9, -28))

def test_an_int_result_is_negative():
    child = spawn(["rmdir", "/proc/self"], capture = True)
    assert.eq([ret < 0 and ret > -4096 for ret in collect("kretprobe:do_rmdir", lambda ctx: ctx.ret, child, check = False)], [True])

def test_a_kretprobe_without_a_function_has_no_arguments():
    attach("kretprobe:vfs_write", lambda ctx: None, pid = os.pid)
    assert.fails(lambda: program(lambda ctx: ctx.arg2, "kretprobe"), "ctx.arg2 cannot be read here")

def test_syscall_wrappers_offer_the_calls_arguments():
    wrapper = syscall_wrapper("write")
    for hook in (wrapper, wrapper.replace("kprobe", "fentry")):
        assert.eq(collect(hook, lambda ctx: (ctx.fd, ctx.count), writer(1, size = 5)), [(1, 5)])

def test_uprobes():
    assert.eq(collect("uprobe:libc:write", lambda ctx: (cast(ctx.arg0, btf.s32), ctx.arg2), writer(2, size = 5)), [(1, 5)] * 2)
    assert.eq(collect("uretprobe:libc:write", lambda ctx: cast(ctx.ret, btf.s64), failing_writer(), check = False)[0], -1)

def test_perf_events():
    got = collect("software:page-faults:1", lambda ctx: (current.comm, ctx.period, len(str(current.hook)) > 0), writer(1))
    assert.eq(set(got), set([("dd", 1, True)]))

def check_hook_names(hooks, want):
    counts, child = maps.counter(), writer(20)
    attach(hooks, lambda ctx: counts[current.hook].add(), pid = child.pid)
    child.wait()
    assert.eq({hook: counts[hook] for hook in want}, want)

def test_hook_names_of_tracepoints():
    check_hook_names("tracepoint:syscalls:sys_e*_write", {"tracepoint:syscalls:sys_enter_write": 20, "tracepoint:syscalls:sys_exit_write": 20})
    check_hook_names(["rawtracepoint:sched_process_exit", "rawtracepoint:sched_process_fork"], {"rawtracepoint:sched_process_exit": 1, "rawtracepoint:sched_process_fork": 0})

def test_hook_names_of_kprobes():
    check_hook_names("kprobe:vfs_write*", {"kprobe:vfs_write": 20, "kprobe:vfs_writev": 0})

def test_hooks_whose_fields_lie_elsewhere_get_their_own_programs():
    sizes, child = maps.counter(), writer(3, size = 4)

    def probe(ctx):
        sizes[current.hook] += ctx.count if hasattr(ctx, "count") else ctx.ret

    hooks = ["tracepoint:syscalls:sys_" + name for name in ("enter_write", "exit_write", "enter_pwrite64", "exit_pwrite64")]
    link = attach(hooks, probe, pid = child.pid)
    child.wait()
    assert.eq((dict(sizes.items()), len(link.programs)), ({hooks[0]: 12, hooks[1]: 12}, 2))

def test_a_kfunc_takes_and_releases_a_trusted_pointer():
    if "func bpf_task_from_pid" not in btf.kernel:
        assert.fails(lambda: program(lambda ctx: bpf.task_from_pid(1), "tp_btf/sched_process_exit"), "no helper or kfunc")
        return

    def name(ctx):
        task = bpf.task_from_pid(ctx.p.pid)
        if not task:
            return ""
        comm = task.comm
        bpf.task_release(task)
        return comm

    assert.eq(collect("tp_btf/sched_process_exit", name, writer(1)), ["dd"])

def test_a_perf_counter_reads_on_this_cpu():
    clock, out = perf.open("cpu-clock"), maps.stream()

    def probe(ctx):
        reading = clock.read()
        timed = hasattr(reading, "enabled")
        out.emit(value = reading.value, scaled = reading.scaled if timed else reading.value)

    prog = program(probe, "rawtracepoint")
    for _ in range(2):
        prog.run(cpu = kernel.cpus[0])
    first, second = out.read()
    assert.true(0 < first.value and first.value < second.value and second.value <= clock.read().value)
    assert.eq(second.scaled, second.value)

def test_registers_on_kprobes():
    child, seen = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=7", "count=1", "status=none"]), maps.counter()
    attach("kprobe:vfs_write", lambda ctx: seen["entry", ctx.ip].add(), pid = child.pid)
    attach(["kprobe:vfs_write", "kprobe:vfs_writev"], lambda ctx: seen["entry", ctx.ip].add(), pid = child.pid)
    attach("kretprobe:vfs_write", lambda ctx: seen["return", ctx.ip].add(), pid = child.pid)
    sizes = maps.counter()
    attach("kprobe:vfs_write", lambda ctx: sizes.add(ctx.regs.dx if hasattr(ctx.regs, "dx") else ctx.regs.x2), pid = child.pid)
    child.wait()
    named = [(when, kernel.symbol(ip), count) for (when, ip), count in seen.items()]
    assert.eq((named, sizes.total()), ([("entry", "vfs_write", 2), ("return", "ksys_write", 1)], 7))

def test_registers_on_a_perf_event():
    child, agree = spawn(["true"]), maps.counter()
    probe = lambda ctx: agree[ctx.ip == (ctx.regs.ip if hasattr(ctx.regs, "ip") else ctx.regs.pc)].add()
    attach("software:page-faults:1", probe, pid = child.pid)
    child.wait()
    assert.eq(agree.keys(), [True])
