"""What depends on BTF, in the kernel that scripts/test-kernel-build has built."""

load("../../guest/guard.star", "require_guest")

require_guest()

def write_thrice():
    return spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=7", "count=3", "status=none"])

def test_fentry_and_fexit():
    seen = maps.counter()

    def on_entry(ctx):
        seen["asked"] += ctx.count

    def on_exit(ctx):
        seen["written"] += ctx.ret

    child = write_thrice()
    attach("fentry:vfs_write", on_entry, pid = child.pid)
    attach("fexit:vfs_write", on_exit, pid = child.pid)
    child.wait()
    assert.eq(dict(seen.items()), {"asked": 21, "written": 21})

def test_a_kfunc():
    names = maps.counter()

    def probe(ctx):
        task = bpf.task_from_pid(ctx.p.pid)
        if task:
            names[task.comm] += 1
            bpf.task_release(task)

    child = write_thrice()
    attach("tp_btf/sched_process_exit", probe, pid = child.pid)
    child.wait()
    assert.eq(names.items(), [("dd", 1)])

def test_struct_ops():
    example = "examples/existing/congestion_control.star"
    output = run(["/proc/%d/exe" % os.pid, example], capture = True).stdout.split()
    assert.eq(output[:3], ["sockets:", "1", "acks:"])
    assert.ge(int(output[3]), 100)

def test_a_module_with_kfuncs():
    run(["modprobe", "tcp_bbr"])  # which fails unless the kernel can register them
    types = btf.module("tcp_bbr")
    assert.eq(types["struct bbr"].offsetof("min_rtt_stamp"), 4)
    assert.eq(types["struct sock"], btf.kernel["struct sock"])
    assert.contains(types, "func bbr_main")

def test_an_external_module():
    run(["insmod", ".cache/kernel-build/external/outside.ko"])
    assert.eq(btf.module("outside")["struct outside_note"].offsetof("writer"), 16)
    values = maps.counter()

    def probe(ctx):
        values[ctx.into.writer.pid] += ctx.value

    attach("fentry:outside_keep", probe)
    os.write_file("/sys/module/outside/parameters/value", "42")
    assert.eq([value for _, value in values.items()], [42])
    [(thread, _)] = values.items()
    assert.contains(os.read_file("/proc/%d/status" % thread), "Tgid:\t%d\n" % os.pid)
