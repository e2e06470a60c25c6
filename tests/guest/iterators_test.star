"""Iterators: each pass visits each object once."""

load("guard.star", "require_guest")

require_guest()

def visit(hook, describe, **scope):
    """Returns what describe(ctx) gives for each object of one pass."""
    seen = maps.stream()
    link = attach(hook, lambda ctx: seen.emit(value = describe(ctx)), **scope)
    assert.eq(link.run(), None)
    assert.eq((link.errors, link.missed), ({}, 0))
    link.detach()
    return [record.value for record in seen.read()]

def listed(folder):
    return sorted([int(name) for name in run(["ls", folder], capture = True).stdout.split()])

def test_tasks_files_and_mappings_of_a_process():
    child = spawn(["sleep", "1000"])
    folder = "/proc/%d/" % child.pid
    assert.eq(visit("iter:task", lambda ctx: ctx.task.comm, pid = child.pid), ["sleep"])
    assert.eq(visit("iter:task_file", lambda ctx: ctx.fd, pid = child.pid), listed(folder + "fd"))
    lines = [line for line in os.read_lines(folder + "maps") if "[vsyscall]" not in line]
    starts = [int(line.split("-")[0], 16) for line in lines]
    assert.eq(visit("iter:task_vma", lambda ctx: ctx.vma.vm_start, pid = child.pid), starts)
    everyone = visit("iter:task", lambda ctx: ctx.task.pid)
    assert.eq(sorted([pid for pid in everyone if pid in (1, child.pid)]), [1, child.pid])

def test_pid_means_every_thread():
    before = listed("/proc/%d/task" % os.pid)
    threads = visit("iter:task", lambda ctx: ctx.task.pid, pid = os.pid)
    assert.eq(sorted([thread for thread in threads if thread in before]), before)

def test_threads_do_not_repeat_what_they_share():
    # One of these many sizes ends the pass just where it would pause.
    held, seen = [], maps.counter()

    def on_file(ctx):
        seen[ctx.fd] += 1

    link = attach("iter:task_file", on_file, pid = os.pid)
    for _ in range(64):
        held.append(maps.array(value = btf.u32, max_entries = 1))
        held[-1][0] = 1
        link.run()
        visits = [count for _, count in seen.drain().items()]
        assert.eq((max(visits), len(visits) > len(held)), (1, True))
    starts = visit("iter:task_vma", lambda ctx: ctx.vma.vm_start, pid = os.pid)
    assert.eq(starts, sorted(set(starts)))

def test_nothing_runs_but_in_a_pass():
    child, runs = spawn(["true"]), maps.counter()
    link = attach("iter:task", lambda ctx: runs.add(1), pid = child.pid)
    assert.eq(runs.total(), 0)
    link.run()
    link.run()
    child.wait()
    link.run()
    assert.eq(runs.total(), 2)
    link.detach()
    assert.fails(link.run, "detached")
    assert.fails(attach("rawtracepoint:task_rename", lambda ctx: None).run, "fires by itself")

def test_a_pointer_goes_to_a_helper():
    def path_of(ctx):
        path = bpf.buffer(btf.string(64))
        bpf.d_path(ctx.file.f_path, path, 64)
        return str(path)

    assert.contains(visit("iter:task_file", path_of, pid = os.pid), "anon_inode:bpf_iter")

def test_a_long_pass_loses_nothing():
    table = maps.hash(key = btf.u32, value = btf.u32, max_entries = 3000)
    for key in range(3000):
        table[key] = 2 * key
    values, seen = [], maps.stream(size = 8192)
    seen.on(lambda record: values.append(record.value))
    number = btf.pointer(btf.u32)
    hook = "iter:bpf_map_elem:%d" % table.id
    attach(hook, lambda ctx: seen.emit(value = cast(ctx.value, number)[0])).run()
    assert.eq((sorted(values), seen.lost), (list(range(0, 6000, 2)), 0))
    assert.contains(visit("iter:bpf_map", lambda ctx: ctx.map.id), table.id)

def test_cgroups():
    parent = cgroup.create("walked")
    groups = [parent] + [cgroup.create("child%d" % i, parent) for i in range(70)]
    ids = [group.id for group in groups]
    assert.eq(visit("iter:cgroup", lambda ctx: ctx.cgroup.kn.id, cgroup = parent), ids)
    assert.eq([id for id in visit("iter:cgroup", lambda ctx: ctx.cgroup.kn.id) if id in ids], ids)

def test_every_iterator_runs():
    hooks = kernel.hooks("iter:*")
    for name in ["task", "tcp", "udp", "unix", "netlink", "bpf_prog", "bpf_link", "ksym"]:
        assert.contains(hooks, "iter:" + name)
    runs = maps.counter()

    def count(ctx):
        runs[current.hook] += 1

    link = attach("iter:*", count)
    link.run()
    assert.eq(sorted(link.skipped), ["iter:bpf_map_elem", "iter:bpf_sk_storage_map", "iter:sockmap"])
    assert.eq((runs["iter:bpf_link"], link.errors), (len(link.hooks), {}))

def write_x(times):
    return [asm.stx(R10, -128 + i, ord("x"), size = 1) for i in range(times)] + [
        asm.ldx(R1, R1, 0),
        asm.ldx(R1, R1, 0),
        asm.mov(R2, R10),
        asm.add(R2, -128),
        asm.mov(R3, times),
        asm.call("seq_write"),
        asm.mov(R0, 0),
        asm.exit(),
    ]

def test_instructions_write_text():
    # They also run once after the last object.
    assert.eq(attach("iter:task", write_x(1), pid = spawn(["true"]).pid).run(), "xx")

def test_unix_sockets_that_share_a_bucket_are_all_visited():
    holds = "socketpair($one[$_], $other[$_], 1, 1, 0) or die for 1..450; getppid; sleep 1000"
    child, ready = spawn(["perl", "-e", holds]), maps.counter()
    attach("tracepoint:syscalls:sys_enter_getppid", lambda ctx: ready.add(), pid = child.pid)
    child.start()
    while not ready.total():
        assert.eq(child.status, None)
        sleep(0.05)
    sockets = len(os.read_lines("/proc/net/unix")) - 1
    assert.ge(sockets, 900)
    assert.eq(len(visit("iter:unix", lambda ctx: ctx.uid)), sockets)
    assert.eq(len(attach("iter:unix", write_x(1)).run()), sockets + 1)
    assert.fails(attach("iter:unix", write_x(100)).run, "more text than the kernel holds")

def test_what_cannot_be_walked_is_refused():
    nothing = lambda ctx: None
    assert.fails(lambda: attach("iter:tsak", nothing), "no such iterator; did you mean task")
    assert.fails(lambda: attach("iter:tcp", nothing, pid = os.pid), "takes no pid=")
    assert.fails(lambda: attach("iter:task", nothing, cgroup = "/"), "takes no cgroup=")
    assert.fails(lambda: attach("iter:task:1", nothing), "walks no map")
    assert.fails(lambda: attach("iter:bpf_map_elem:999999", nothing), "no map has that id")
