"""The variables of the kernel and of a module, which this loads."""

load("@bpfsh/walk.star", "each_in_list", "each_in_xarray")
load("../probe_helpers.star", "evaluate", "load_probe", "only_fault")
load("guard.star", "require_guest")

require_guest()

TASK = btf.kernel["struct task_struct"]

def test_a_global():
    init_task = kernel.var("init_task", TASK)
    assert.eq((init_task.value.comm, evaluate(lambda ctx: init_task.value.comm)), ("swapper/0",) * 2)
    assert.eq(container_of(init_task.value.tasks.next, TASK, "tasks").pid, 1)
    assert.eq((kernel.address("init_task"), evaluate(lambda ctx: init_task.address)), (init_task.address,) * 2)
    most = int(os.read_file("/proc/sys/kernel/threads-max").strip())
    assert.eq(kernel.var("max_threads", btf.s32).value, most)
    assert.eq(evaluate(lambda ctx: kernel.var("max_threads", btf.s32).value), most)

def test_a_per_cpu_variable():
    queue = kernel.var("runqueues")
    own = load_probe(lambda: queue.value.cpu)
    chosen = load_probe(lambda ctx: kernel.var("runqueues", cpu = ctx.arg0).value.cpu)
    assert.eq([own.run(cpu = cpu) for cpu in kernel.cpus], kernel.cpus)
    assert.eq([each.cpu for each in queue.value], kernel.possible_cpus)
    for cpu in kernel.possible_cpus:
        assert.eq((kernel.var("runqueues", cpu = cpu).value.cpu, chosen.run(args = [cpu])), (cpu, cpu))
    last = kernel.possible_cpus[-1]
    assert.eq(evaluate(lambda ctx: kernel.var("runqueues", cpu = last).address), queue.address[-1])
    chosen.run(args = [last + 1])
    only_fault(chosen, "cpu= was not from 0 to %d" % last, 1)

def test_a_modules_variables():
    run(["modprobe", "dummy", "numdummies=2"])
    count = kernel.var("dummy:numdummies", btf.s32)
    assert.eq((count.value, evaluate(lambda ctx: count.value)), (2, 2))
    run(["perl", "-e", 'exit syscall(%d, $name = "dummy", 0)' % names.syscall.delete_module])
    assert.fails(lambda: count.value, "has been unloaded")

def test_a_modules_per_cpu_variable():
    run(["modprobe", "x_tables"])
    sequence = kernel.var("x_tables:xt_recseq")
    assert.eq([each.sequence for each in sequence.value], [0] * len(kernel.possible_cpus))
    assert.eq(evaluate(lambda ctx: sequence.value.sequence), 0)

    # Every per-CPU variable is as far from its twin on another CPU.
    ours, theirs = sequence.address, kernel.var("runqueues").address
    assert.eq(ours[1] - ours[0], theirs[1] - theirs[0])

def test_mistakes():
    assert.fails(lambda: kernel.var("jiffies"), "give its type=")
    assert.fails(lambda: kernel.var("jiffeis", btf.u64), "did you mean.* jiffies")
    assert.fails(lambda: kernel.var("jiffies", btf.u64, cpu = 0), "not a per-CPU variable")
    assert.fails(lambda: kernel.var("runqueues", cpu = -1), "there is no CPU -1")
    assert.fails(lambda: kernel.var("max_threads", TASK), "has at most")
    assert.fails(lambda: kernel.var("__key.0", btf.u8), "symbols are named")
    assert.fails(lambda: kernel.address("runqueues"), "on each CPU")

def test_every_process():
    child, init_task = spawn(["sleep", "60"]), kernel.var("init_task", TASK).value
    in_list, by_number = [], {}
    each_in_list(init_task.tasks, TASK, "tasks", lambda task: in_list.append(task.pid))
    assert.eq((in_list[0], child.pid in in_list), (1, True))
    numbers = kernel.var("init_pid_ns", btf.kernel["struct pid_namespace"]).value.idr.idr_rt
    each_in_xarray(numbers, btf.kernel["struct pid"], lambda i, pid: by_number.update({i: pid.numbers[0].nr}))
    assert.eq((by_number[1], by_number[child.pid]), (1, child.pid))

def test_a_path_in_a_kprobe():
    paths, child = maps.counter(), spawn(["cat", "/proc/sys/kernel/ostype"], capture = True)
    link = attach("kprobe:vfs_read", lambda ctx: paths[kernel.path(ctx.file)].add(), pid = child.pid)
    child.wait()
    assert.eq((paths["/proc/sys/kernel/ostype"], link.errors), (2, {}))
