"""For a kernel booted with lockdown=confidentiality."""

def test_a_uprobe_reads_its_programs_memory():
    seen, child = maps.stream(), spawn(["env", "true", "word"])

    def on_exec(ctx):
        seen.emit(file = str(ctx.arg0), word = str(cast(ctx.arg1, btf.pointer(btf.u64))[1]))

    link = attach("uprobe:libc:execvp", on_exec, pid = child.pid)
    child.wait()
    assert.eq(([(each.file, each.word) for each in seen.read()], link.errors), ([("true", "word")], {}))

def test_a_return_has_its_parameters():
    seen, child = maps.counter(), spawn(["cat", "/dev/null"], env = {"POSIXLY_CORRECT": "yes"}, capture = True)
    attach("uretprobe:libc:getenv", lambda ctx: ctx.ret and seen[str(ctx.arg0), str(ctx.ret)].add(), pid = child.pid)
    child.wait()
    assert.eq(seen["POSIXLY_CORRECT", "yes"], 1)

def test_each_refusal_names_lockdown():
    for refused in [
        lambda: program(lambda: current.task.real_parent.pid, "rawtracepoint"),
        lambda: kernel.var("jiffies", type = btf.u64).value,
        lambda: attach("tracepoint:task:task_rename", lambda: None),
        lambda: attach("kprobe:vfs_read", lambda: None),
    ]:
        _, error = catch(refused)
        assert.true(error and error.unsupported and "lockdown=confidentiality" in error.message, error)
