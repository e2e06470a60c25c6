"""Questions for a probe to ask about any `struct task_struct`, and not only the current one."""

load("@bpfsh/pointers.star", "as_struct")

_PF_IO_WORKER = 0x10
_MOST_PROCESSES = 1 << 22

def task_key(task):
    """A key for one thread. Unlike its id, it outlasts an exec and tells idle tasks apart."""
    return address_of(task)

def is_idle(task):
    """Whether it is a CPU's idle task."""
    return task.pid == 0

def is_runnable(task):
    """Whether its state is TASK_RUNNING."""
    return (task.__state if hasattr(task, "__state") else task.state) == 0

def program_comm(task):
    """Its name, or for one of io_uring's threads, the name of the thread that it works for."""
    if "struct io_cmd_data" in btf.kernel and task.flags & _PF_IO_WORKER and task.worker_private:
        worker = as_struct(task.worker_private, "io_worker")
        task = worker.wq.task if hasattr(worker, "wq") else worker.wqe.wq.task
    return task.group_leader.comm if task.flags & _PF_IO_WORKER else task.comm

def file_of(task, fd):
    """The `struct file` behind one of its descriptors, or a null pointer."""
    if task.files and fd >= 0 and fd < task.files.fdt.max_fds:
        return task.files.fdt.fd[fd]
    return as_struct(0, "file")

def each_process(visit):
    """Calls `visit(task)` with the first thread of every process."""
    first = current.task.group_leader
    task = first
    for _ in range(_MOST_PROCESSES):
        visit(task)
        task = container_of(task.tasks.next, btf.kernel["struct task_struct"], "tasks")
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

def pid_finder(thread = False):
    """Returns a function for probes that gives a task's id as `current.pid` would, or `.tid`."""
    own_level = kernel.pid_level
    if own_level == 0:
        return lambda task: task.pid if thread else task.tgid
    namespace = maps.var(1 << 63)

    def look():
        namespace.value = address_of(current.task.thread_pid.numbers[own_level].ns)

    program(look, "rawtracepoint").run()
    own_namespace = namespace.value

    def pid_of(task):
        ids = task.thread_pid if thread else task.group_leader.thread_pid
        if not ids or ids.level < own_level:
            return 0
        if address_of(ids.numbers[own_level].ns) == own_namespace:
            return ids.numbers[own_level].nr
        return 0

    return pid_of

def read_argv(limit = 4096):
    """In a probe, the current process's arguments: `.data`, cut to `limit`, and their full `.size`.

    At `sched_process_exec` they are the new program's, and are in memory.
    """
    mm = current.task.mm
    size = mm.arg_end - mm.arg_start
    return struct(data = bytes(mm.arg_start, min(size, limit), limit), size = size)

def split_argv(arguments):
    """In the script, what `read_argv` gave as a list of strings."""
    if not arguments.data:
        return []
    return sprintf("%s", arguments.data).removesuffix("\0").split("\0")
