"""The order in which several probes on one hook run, as docs/hooks.md states it."""

def order_on(hook):
    ran = maps.stream()
    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "count=1", "status=none"])

    def probe(number):
        return lambda: ran.emit(number)

    for number in (1, 2):
        attach(hook, probe(number), pid = child.pid)
    child.wait()
    return ran.read()

def test_tracepoints_run_as_they_were_attached():
    for hook in ("tracepoint:sched:sched_process_exit", "rawtracepoint:sched_process_exit", "tp_btf:sched_process_exit"):
        assert.eq((hook, order_on(hook)), (hook, [1, 2]))

def test_the_last_uprobe_runs_first():
    assert.eq([order_on(kind + ":libc:write") for kind in ("uprobe", "uretprobe")], [[2, 1]] * 2)

def test_kernel_functions():
    orders = {kind: order_on(kind + ":vfs_write") for kind in ("kprobe", "kretprobe", "fentry", "fexit")}
    assert.eq(orders, {"kprobe": [2, 1], "kretprobe": [1, 2], "fentry": [2, 1], "fexit": [2, 1]})
