"""A return probe reads the parameters and the time of its own call."""

def writer(count, size):
    return spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=%d" % size, "count=%d" % count, "status=none"])

def check_writes(hook, size_of):
    child, seen = writer(20, 7), maps.stats()
    began = nsecs()
    link = attach(hook, lambda ctx: seen[size_of(ctx), ctx.ret].add(ctx.elapsed), pid = child.pid)
    child.wait()
    assert.eq((seen.keys(), seen.total().count, link.missed or 0, link.errors), ([(7, 7)], 20, 0, {}))
    assert.true(0 < seen.total().sum and seen.total().sum < nsecs() - began)
    assert.eq(len(link.hooks), 1)

def test_a_system_call():
    check_writes("tracepoint:syscalls:sys_exit_write", lambda ctx: ctx.count)

def test_a_kretprobe():
    check_writes("kretprobe:vfs_write", lambda ctx: ctx.count)

def test_an_fexit():
    check_writes("fexit:vfs_write", lambda ctx: ctx.count)

def test_a_uretprobe():
    check_writes("uretprobe:libc:write", lambda ctx: ctx.arg2)

def test_every_system_call_on_one_hook():
    child, sizes = writer(20, 7), maps.counter()

    def on_exit(ctx):
        if ctx.id == names.syscall.write:
            sizes[ctx.args[2], ctx.ret].add()

    link = attach("tracepoint:raw_syscalls:sys_exit", on_exit, pid = child.pid)
    child.wait()
    assert.eq((sizes.items(), link.missed), ([((7, 7), 20)], 0))

def test_calls_inside_calls_keep_their_own_parameters():
    child, seen = writer(20, 7), maps.counter()
    hooks = ["kretprobe:ksys_write", "kretprobe:vfs_write", "kretprobe:write_null"]
    attach(hooks, lambda ctx: seen[current.hook, ctx.count].add(), pid = child.pid)
    child.wait()
    assert.eq(seen.items(), [((hook, 7), 20) for hook in sorted(hooks)])

def test_a_call_that_began_before_the_attach_is_counted():
    child, seen = spawn(["sleep", "1000"]).start(), maps.counter()
    while "nanosleep" not in os.read_file("/proc/%d/wchan" % child.pid):
        sleep(0.01)
    link = attach("tracepoint:syscalls:sys_exit_clock_nanosleep", lambda ctx: seen.add(ctx.elapsed), pid = child.pid)
    choosy = attach("tracepoint:syscalls:sys_exit_clock_nanosleep", lambda ctx: ctx.ret == 0 and seen.add(ctx.elapsed), pid = child.pid)
    child.kill()
    assert.eq((seen.total(), link.missed, choosy.missed or 0), (0, 1, 0))

def test_a_name_replaces_the_functions():
    link = attach("uretprobe:libc:getppid", lambda ctx: ctx.elapsed, pid = os.pid, name = "renamed")
    assert.eq([(p.name, p.funcs[0]) for p in link.programs], [("renamed", "renamed")])
    assert.contains([p.name for p in kernel.programs()], "renamed_entry")
    assert.fails(lambda: attach("rawtracepoint:task_rename", [asm.exit()], name = "x"), "name is for a function")

def test_the_entry_is_probed_only_when_it_is_needed():
    def programs_added(probe):
        before = [p.id for p in kernel.programs()]
        link = attach("uretprobe:libc:getppid", probe, pid = os.pid)
        names = [p.name for p in kernel.programs() if p.id not in before and p.name.startswith("only_")]
        link.detach()
        return sorted(names)

    def only_ret(ctx):
        return ctx.ret if hasattr(ctx, "elapsed") else 0

    def only_time(ctx):
        return ctx.elapsed

    assert.eq((programs_added(only_ret), programs_added(only_time)), (["only_ret"], ["only_time", "only_time_entry"]))

def test_a_pattern_skips_what_lacks_a_parameter():
    child, sizes = writer(20, 7), maps.counter()
    link = attach("tracepoint:syscalls:sys_exit_write*", lambda ctx: sizes.add(ctx.count), pid = child.pid)
    child.wait()
    assert.eq((sizes.total(), link.hooks), (140, ["tracepoint:syscalls:sys_exit_write"]))
    assert.contains(link.skipped["tracepoint:syscalls:sys_exit_writev"], "has no ctx.count")
    assert.fails(lambda: attach("tracepoint:syscalls:sys_exit_write*", lambda ctx: ctx.cuont, pid = os.pid), "has no ctx.cuont")

def test_refusals():
    hook = "tracepoint:syscalls:sys_exit_write"
    assert.fails(lambda: attach(program(lambda ctx: ctx.elapsed, hook), pid = os.pid), "give attach the function itself")
    assert.fails(lambda: attach("tracepoint:syscalls:sys_enter_write", lambda ctx: ctx.elapsed), "it needs one kretprobe")
