"""For Linux 5.10."""

BPFSH = "/proc/%d/exe" % os.pid

def lacks(fn, feature, version):
    _, error = catch(fn)
    assert.true(error and error.unsupported, error)
    assert.true(re.search("lacks .*%s.*, which came with Linux %s;" % (feature, version), error.message), error.message)

def loading(probe):
    return lambda: program(probe, "rawtracepoint")

def test_maps_get_past_the_limit_on_locked_memory_which_children_keep():
    code = 'maps.hash(btf.u64, btf.u64)[1] = 2; spawn(["sh", "-c", "ulimit -l"]).wait()'
    assert.eq(run(["prlimit", "--memlock=65536:65536", BPFSH, "-e", code], capture = True).stdout, "64\n")

def test_what_it_has_works():
    seen = maps.stream()
    program(lambda ctx: seen.emit(n = ctx.arg0), "rawtracepoint").run([7])
    assert.eq([each.n for each in seen.read()], [7])

def test_probes():
    sizes, table = maps.hist(), maps.hash(btf.u64, btf.u64)

    def loop(ctx):
        for _ in range(ctx.arg0):
            nsecs()

    lacks(loading(lambda ctx: sizes.add(ctx.arg0)), "atomic", "5.12")
    lacks(loading(loop), "bpf_loop", "5.17")
    lacks(loading(lambda: len(table)), "callbacks", "5.13")
    lacks(loading(lambda: current.task.pid), "bpf_get_current_task_btf", "5.11")
    lacks(loading(lambda: print(current.ustack)), "user stacks", "6.1")

def test_hooks_and_counters():
    for hook in ["tracepoint:task:task_rename", "kprobe:vfs_read", "uprobe:libc:abort", "profile:hz:1", "watchpoint:panic_timeout:4"]:
        lacks(lambda: attach(hook, lambda: None), "BPF links", "5.15")
    for hook in ["fentry:vfs_read", "tp_btf:task_rename"]:
        lacks(lambda: attach(hook, lambda: None), "BPF_LINK_CREATE", "5.19")
    lacks(lambda: perf.open("page-faults", pid = os.pid), "inherit_thread", "5.13")

def test_a_tool_and_the_doctor():
    tool = run([BPFSH, "tool", "opensnoop", "--", "true"], capture = True, check = False)
    assert.eq((tool.status, "which came with Linux 5.1" in tool.stderr), (3, True))
    report = run([BPFSH, "doctor"], capture = True).stdout
    for row in ["maps +yes", "aggregations +NO .* 5.12", "loops +NO .* 5.17", "user stacks +NO .* 6.1"]:
        assert.true(re.search("\n" + row, report), report)
