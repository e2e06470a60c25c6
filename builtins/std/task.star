"""Questions for a probe to ask about any `struct task_struct`, and not only the current one."""

_PF_IO_WORKER = 0x10
_MOST_PROCESSES = 1 << 22

def task_key(task):
    """A key for one thread. Unlike its id, it outlasts an exec and differs between the CPUs' idle tasks."""
    return cast(task, btf.u64)

def is_idle(task):
    """Whether it is a CPU's idle task."""
    return task.pid == 0

def is_runnable(task):
    """Whether its state is TASK_RUNNING."""
    return (task.__state if hasattr(task, "__state") else task.state) == 0

def program_comm(task):
    """Its name, or for one of io_uring's threads, the name of the thread that it works for."""
    if "struct io_cmd_data" in btf.kernel and task.flags & _PF_IO_WORKER and task.worker_private:
        worker = cast(task.worker_private, btf.pointer(btf.kernel["struct io_worker"]))
        task = worker.wq.task if hasattr(worker, "wq") else worker.wqe.wq.task
    return task.group_leader.comm if task.flags & _PF_IO_WORKER else task.comm

def file_of(task, fd):
    """The `struct file` behind one of its descriptors, or a null pointer."""
    if task.files and fd >= 0 and fd < task.files.fdt.max_fds:
        return task.files.fdt.fd[fd]
    return cast(0, btf.pointer(btf.kernel["struct file"]))

def each_process(visit):
    """Calls `visit(task)` with the first thread of every process."""
    task_struct = btf.kernel["struct task_struct"]
    first = current.task.group_leader
    task = first
    for _ in range(_MOST_PROCESSES):
        visit(task)
        task = cast(cast(task.tasks.next, btf.u64) - task_struct.offsetof("tasks"), btf.pointer(task_struct))
        if task == first:
            break

def under_cgroup(task, group):
    """Whether it is in a v2 cgroup or a descendant of that."""
    if group.version != 2:
        fail("under_cgroup needs a cgroup of v2, and %s is of v1" % group.dir)
    each = task.cgroups.dfl_cgrp
    for _ in range(each.level):
        if each.kn.id == group.id:
            return True
        each = each.self.parent.cgroup
    return each.kn.id == group.id

def pid_finder():
    """Returns a function for probes that gives a task's process id as `current.pid` would."""
    level, namespace = maps.var(0), maps.var(1 << 63)

    def look():
        own = current.task.thread_pid
        level.value = own.level
        namespace.value = cast(own.numbers[own.level].ns, btf.u64)

    program(look, "rawtracepoint").run()
    own_level, own_namespace = level.value, namespace.value

    def pid_of(task):
        if own_level == 0:
            return task.tgid
        ids = task.group_leader.thread_pid
        if ids and ids.level >= own_level and cast(ids.numbers[own_level].ns, btf.u64) == own_namespace:
            return ids.numbers[own_level].nr
        return 0

    return pid_of

def read_argv(limit = 4096):
    """In a probe, the current process's arguments: `.data`, cut to `limit` bytes, and their full `.size`.

    At `sched_process_exec` they are the new program's, and are in memory.
    """
    mm = current.task.mm
    size = mm.arg_end - mm.arg_start
    return struct(data = bytes(mm.arg_start, min(size, limit), limit), size = size)

def split_argv(arguments):
    """In the script, what `read_argv` gave as a list of strings."""
    return sprintf("%s", arguments.data).removesuffix("\0").split("\0") if arguments.data else []
