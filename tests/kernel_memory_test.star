"""Pointers, paths and walks, in a probe and in the script, on a process of our own."""

load("@bpfsh/task.star", "file_of")
load("@bpfsh/walk.star", "each_in_hlist", "each_in_list", "each_in_rbtree", "each_in_xarray")
load("probe_helpers.star", "evaluate", "faults", "load_probe", "only_fault")

TASK = btf.kernel["struct task_struct"]
PAGES = [0, 1, 63, 64, 4095, 4096, 300000, 1 << 40]
DEEP = "/".join(["d" * 200] * 6)

# It holds one file of each kind, has three children, and then calls getppid and sleeps.
SUBJECT = """
($memfd_create, $epoll_create1, $epoll_ctl, $pidfd_open, $deep, @pages) = @ARGV;
$^F = 1000;
chomp($folder = `mktemp -d -p /dev/shm`);
system("mkdir", "-p", "$folder/$deep");
setpgrp;
chdir("/");
for (1..3) { fork or sleep 600, exit }
$poll = syscall($epoll_create1, 0);                     # 3
$memory = syscall($memfd_create, $name = "pages", 0);   # 4
open(DEEP, ">", "$folder/$deep/file");                  # 5
open(EMPTY, ">", "$folder/empty");                      # 6
socketpair(ONE, OTHER, 1, 1, 0);                        # 7
chdir($folder);
mkdir("e" x 200), chdir("e" x 200) for 1..25;
open(DEEPER, ">", "file");                              # 9
open(MEMORY, "+<&=", $memory);
sysseek(MEMORY, $_ * 4096, 0), syswrite(MEMORY, "x") for @pages;
open(ROOT, "<", "/");
open(PROC, "<", "/proc/sys/kernel/ostype");
open(MOUNT, "<", "/proc");
open(NAMESPACE, "<", "/proc/self/ns/uts");
syscall($pidfd_open, $$ + 0, 0);
for $i (1..20) {
    pipe($readers[$i], $writers[$i]);
    syscall($epoll_ctl, $poll, 1, fileno($readers[$i]), $event = pack("Lx12", 1));
}
chdir("/proc/sys/kernel");
system("rm", "-r", $folder);
getppid;
sleep 600;
"""

def subject():
    calls = [getattr(names.syscall, name) for name in ["memfd_create", "epoll_create1", "epoll_ctl", "pidfd_open"]]
    child = spawn(["perl", "-e", SUBJECT] + [str(word) for word in calls + [DEEP] + PAGES])
    tasks = maps.stream()
    link = attach("tracepoint:syscalls:sys_enter_getppid", lambda ctx: tasks.emit(task = current.task), pid = child.pid)
    child.start()
    for _ in every(0.02, duration = 60):
        for event in tasks.read():
            link.detach()
            return child, cast(event.task, btf.pointer(TASK))
    fail("the subject did not start")

CHILD, CHILD_TASK = subject()

# The kernel does not spell the path of descriptor 9, which is too long.
DESCRIPTORS = [fd for fd in range(3, 19) if fd != 9]

def read_links():
    links = ["cwd", "exe"] + ["fd/%d" % fd for fd in DESCRIPTORS]
    command = ["readlink"] + ["/proc/%d/%s" % (CHILD.pid, link) for link in links]
    return dict(zip(links, run(command, capture = True).stdout.splitlines()))

LINKS = read_links()

def on_both_sides(expression):
    in_script = expression()
    assert.eq(evaluate(lambda ctx: expression()), in_script)
    return in_script

def test_members():
    task = CHILD_TASK
    assert.eq(on_both_sides(lambda: (task.comm, task["comm"], task.group_leader.comm)), ("perl",) * 3)
    assert.eq(on_both_sides(lambda: task.thread_pid.numbers[task.thread_pid.level].nr), CHILD.pid)
    assert.eq(on_both_sides(lambda: str(task.mm.exe_file.f_path.dentry.d_name.name)), "perl")
    assert.eq(on_both_sides(lambda: bytes(task.mm.exe_file.f_path.dentry.d_name.name, 2)), b"pe")
    assert.eq(on_both_sides(lambda: (task.in_execve, len(task.pid_links), hasattr(task, "nope"))), (0, 4, False))
    assert.eq(on_both_sides(lambda: task.signal.rlim[-1].rlim_max), list(task.signal.rlim)[-1].rlim_max)
    assert.contains(dir(task), "real_parent")
    assert.fails(lambda: task.cmom, "has no member cmom.*comm")
    assert.fails(lambda: task.pid_links[4], "out of range")

def test_bitfields():
    bits = btf.struct("bits", {"low": btf.bits(btf.u32, 5), "next": btf.bits(btf.s32, 4), "rest": btf.bits(btf.u32, 7)})
    name = cast(address_of(CHILD_TASK, "comm"), btf.pointer(bits))
    expected = bits.unpack(b"perl")
    assert.eq(on_both_sides(lambda: (name.low, name.next, name.rest)), (expected.low, expected.next, expected.rest))
    assert.lt(expected.next, 0)

def test_addresses():
    task = CHILD_TASK
    assert.eq(on_both_sides(lambda: address_of(task, "se.vruntime") - address_of(task)), TASK.offsetof("se.vruntime"))
    assert.eq(on_both_sides(lambda: address_of(task, "pid")[0]), task.pid)
    assert.eq(on_both_sides(lambda: address_of(task.se)), int(task) + TASK.offsetof("se"))
    assert.true(on_both_sides(lambda: container_of(task.se, TASK, "se") == task))
    assert.true(on_both_sides(lambda: container_of(0, TASK, "tasks") == 0))
    assert.true(on_both_sides(lambda: address_of(task) == task and task.worker_private == 0 and task != 0))
    assert.eq(on_both_sides(lambda: (cast(-1, btf.u16), cast(255, btf.s8), cast(256, btf.bool))), (65535, -1, True))
    assert.eq(task.worker_private, 0)
    assert.eq((hex(task), sprintf("%p", task)), (hex(int(task)),) * 2)
    for wrong, message in [
        (lambda: container_of(task.se, TASK, "tasks"), "leads to struct sched_entity"),
        (lambda: container_of(task.tasks.next, TASK, "pid"), "leads to struct list_head"),
        (lambda: task.tasks.next == task.tasks, "never equal"),
        (lambda: task.tasks != task.tasks.next, "never equal"),
        (lambda: address_of(task, "in_execve"), "is a bitfield"),
        (lambda: address_of(5, "pid"), "no members"),
        (lambda: kernel.path(task), "struct file or a struct path"),
    ]:
        assert.fails(wrong, message)
        assert.fails(lambda: load_probe(wrong), message)

def test_a_bad_address():
    assert.fails(lambda: cast(0, btf.pointer(TASK)).se.vruntime, "bad address.*NULL")
    assert.fails(lambda: cast(1 << 40, btf.pointer(TASK)).comm, "bad address")
    assert.fails(lambda: list(cast(1 << 63, btf.pointer(TASK)).files.fd_array), "bad address")
    assert.fails(lambda: str(cast(8, btf.pointer(btf.char))), "bad address")
    assert.fails(lambda: kernel.path(file_of(CHILD_TASK, 999)), "bad address")
    assert.contains(str(cast(8, btf.pointer(TASK))), "bad address")
    probe = load_probe(lambda: len(kernel.path(file_of(CHILD_TASK, 999))))
    assert.eq(probe.run(), 0)
    assert.gt(faults(probe, "a memory read failed"), 0)

def test_printing():
    socket = cast(file_of(CHILD_TASK, 7).private_data, btf.pointer(btf.kernel["struct socket"]))
    assert.eq(str(socket).splitlines()[0], "(struct socket *)%s {" % hex(socket))
    state = str(socket).split("\n    state = ")[1].split(",")[0]
    assert.eq(btf.kernel.constant(state), on_both_sides(lambda: socket.state))
    assert.contains(str(socket.ops), " <unix_release>,\n")
    assert.contains(str(CHILD_TASK), '\n    comm = "perl",\n')
    assert.contains(str(CHILD_TASK), "\n    worker_private = NULL,\n")
    assert.eq(str(cast(0, btf.pointer(TASK))), "(struct task_struct *)NULL")
    assert.eq(json.decode(json.encode(CHILD_TASK.sibling)), {"next": int(CHILD_TASK.sibling.next), "prev": int(CHILD_TASK.sibling.prev)})

def test_paths():
    paths = maps.stream()
    probe = load_probe(lambda ctx: paths.emit(path = kernel.path(file_of(CHILD_TASK, ctx.arg0), 4096)))
    for fd in DESCRIPTORS:
        probe.run(args = [fd])
        expected = LINKS["fd/%d" % fd]
        assert.eq((paths.read()[0].path, kernel.path(file_of(CHILD_TASK, fd))), (expected, expected))
    assert.eq(probe.errors, {})
    assert.eq(on_both_sides(lambda: kernel.path(CHILD_TASK.fs.pwd)), LINKS["cwd"])

def test_paths_inside_a_loop():
    pairs = maps.counter()

    def note(task):
        pairs[kernel.path(task.fs.pwd, 64), kernel.path(task.mm.exe_file, 64)].add()

    probe = load_probe(lambda: each_in_list(CHILD_TASK.children, TASK, "sibling", note))
    probe.run()
    assert.eq((pairs.items(), probe.errors), ([(("/", LINKS["exe"]), 3)], {}))

def test_a_long_path_is_counted():
    paths = maps.stream()
    probe = load_probe(lambda: paths.emit(path = kernel.path(file_of(CHILD_TASK, 5))))
    probe.run()
    assert.eq(paths.read()[0].path, LINKS["fd/5"][:1024])
    only_fault(probe, "a path was truncated to 1024 bytes", 1)
    length = len(LINKS["cwd"])
    assert.eq(on_both_sides(lambda: kernel.path(CHILD_TASK.fs.pwd, length)), LINKS["cwd"])

def test_a_path_beyond_the_kernels_own_limit():
    paths, file = maps.stream(), file_of(CHILD_TASK, 9)
    probe = load_probe(lambda: paths.emit(path = kernel.path(file, limit = 4096)))
    probe.run()
    directory = "/" + "e" * 200
    assert.eq(paths.read()[0].path, "..." + directory * 20 + "/file (deleted)")
    only_fault(probe, "lost its start", 1)
    assert.true(kernel.path(file).endswith(directory * 25 + "/file (deleted)"))

def visited(walk, count):
    """Returns what walk(note, limit) notes, which is the same on both sides, and checks the limit."""
    in_script, sent = [], maps.stream()
    assert.eq(walk(in_script.append, count), count)
    assert.fails(lambda: walk(lambda value: None, count - 1), "more entries than its limit")
    probe = load_probe(lambda ctx: walk(lambda value: sent.emit(value = value), cast(ctx.arg0, btf.u32)))
    assert.eq(probe.run(args = [count]), count)
    assert.eq(([event.value for event in sent.read()], probe.errors), (in_script, {}))
    probe.run(args = [count - 1])
    only_fault(probe, "more entries than its limit", 1)
    assert.eq(len(sent.read()), count - 1)
    return in_script

def own_pid(task):
    return task.thread_pid.numbers[task.thread_pid.level].nr

def children():
    return sorted([int(pid) for pid in os.read_file("/proc/%d/task/%d/children" % (CHILD.pid, CHILD.pid)).split()])

def test_a_list():
    def walk(note, limit):
        return each_in_list(CHILD_TASK.children, TASK, "sibling", lambda task: note(own_pid(task)), limit)

    assert.eq(sorted(visited(walk, 3)), children())
    assert.eq(on_both_sides(lambda: each_in_list(CHILD_TASK.ptraced, TASK, "ptrace_entry", lambda task: None)), 0)

def test_an_hlist():
    group = btf.kernel.constant("PIDTYPE_PGID")

    def walk(note, limit):
        head = CHILD_TASK.thread_pid.tasks[group]
        return each_in_hlist(head, TASK, "pid_links[%d]" % group, lambda task: note(own_pid(task)), limit)

    assert.eq(sorted(visited(walk, 4)), sorted([CHILD.pid] + children()))

def test_a_red_black_tree():
    poll = cast(file_of(CHILD_TASK, 3).private_data, btf.pointer(btf.kernel["struct eventpoll"]))

    def walk(note, limit):
        return each_in_rbtree(poll.rbr, btf.kernel["struct epitem"], "rbn", lambda item: note(item.ffd.fd), limit)

    # The kernel lists them in the tree's order too.
    lines = os.read_file("/proc/%d/fdinfo/3" % CHILD.pid).splitlines()
    assert.eq(visited(walk, 20), [int(line.split()[1]) for line in lines if line.startswith("tfd:")])

def test_an_xarray():
    pages = file_of(CHILD_TASK, 4).f_mapping.i_pages

    def walk(note, limit):
        return each_in_xarray(pages, btf.kernel["struct folio"], lambda index, folio: note((index, folio.index)), limit)

    assert.eq(visited(walk, len(PAGES)), zip(PAGES, PAGES))
    empty = file_of(CHILD_TASK, 6).f_mapping.i_pages
    assert.eq(on_both_sides(lambda: each_in_xarray(empty, None, lambda index, entry: None)), 0)

def test_a_symbols_address():
    assert.eq(kernel.symbol(on_both_sides(lambda: kernel.address("vfs_read"))), "vfs_read")
    assert.eq(kernel.address("vmlinux:vfs_read"), kernel.address("vfs_read"))
    assert.fails(lambda: kernel.address("vfs_raed"), "no symbol")
    assert.fails(lambda: kernel.var("vfs_read", btf.u64), "is a function")
