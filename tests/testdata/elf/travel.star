"""Saves probes on one kernel, and checks them on another: travel.star save|check FOLDER ...

A saved probe must give what the same function gives when it is compiled for the kernel that runs it.
"""

TASK = btf.kernel["struct task_struct"]

def sibling(ctx):
    task = container_of(address_of(current.task, "se.group_node"), TASK, "se.group_node")
    return task.tgid

def open_file(ctx):
    return current.task.files.fdt.fd[ctx.arg0].f_inode.i_ino & 0xffffff

def whole_struct(ctx):
    return 1 if current.task.cred.uid == current.task.real_cred.euid else 2

VALUES = {
    "member": lambda ctx: current.task.tgid,
    "chain": lambda ctx: current.task.real_parent.real_parent.prio,
    "nested": lambda ctx: current.task.se["load"].weight,
    "anonymous": lambda ctx: current.task.mm.start_code >> 12,
    "text": lambda ctx: len(current.task.real_parent.comm),
    "constant_index": lambda ctx: current.task.signal.rlim[7].rlim_cur,
    "variable_index": lambda ctx: current.task.signal.rlim[ctx.arg0 + 6].rlim_max,
    "flexible": lambda ctx: current.task.group_leader.thread_pid.numbers[0].nr,
    "sibling": sibling,
    "open_file": open_file,
    "whole_struct": whole_struct,
    "assembly": [
        asm.call("get_current_task_btf"),
        asm.stx(R10, -8, R0),
        asm.ldx(R6, R10, -8),
        asm.ldx(R6, R6, TASK.offsetof("real_parent")),
        asm.ldx(R0, R6, TASK.offsetof("tgid"), size = 4),
        asm.exit(),
    ],
}

def hooked(seen):
    def renamed(ctx):
        if ctx.newcomm == "travelled":
            seen["renamed"] = ctx.oom_score_adj + 1000

    def executed(ctx):
        if ctx.filename == "/bin/true":
            seen["executed"] = ctx.pid
            seen["bitfields"] = 10 * current.task.in_execve + current.task.in_iowait

    def written(ctx):
        if ctx.count == 12345:
            seen["written"] = ctx.file.f_inode.i_rdev

    return {
        "renamed": program(renamed, "tracepoint:task:task_rename"),
        "executed": program(executed, "tracepoint:sched:sched_process_exec"),
        "vfs_write": program(written, "fentry:vfs_write"),
    }

def timers(seen):
    def started(ctx):
        seen[int(ctx.timer), ctx.now, ctx.flags] = 1

    return program(started, "tracepoint:timer:timer_start")

def root():
    return current.task.fs.root.dentry

# Linux 6.1 and 6.12 have each of these in different forms.
CHANGED = {
    "width": (lambda ctx: root().d_inode.i_state, "rawtracepoint", "i_state in struct inode has"),
    "length": (lambda ctx: len(root().d_iname), "rawtracepoint", "d_iname in struct dentry has"),
    "params": (lambda ctx: ctx.sk.sk_err, "fentry:inet_csk_accept", "inet_csk_accept"),
    "arguments": (lambda ctx: ctx.reason, "rawtracepoint:kfree_skb", "tracepoint is not declared"),
}

def save(folder):
    programs = {name: program(code, "rawtracepoint") for name, code in VALUES.items()}
    elf.save(folder + "/values.o", programs)
    seen = maps.hash(key = btf.string(16), value = btf.s64, name = "seen")
    elf.save(folder + "/hooked.o", hooked(seen))
    elf.save(folder + "/timers.o", {"started": timers(maps.hash(name = "timers"))})
    for name, (code, hook, _) in CHANGED.items():
        elf.save("%s/%s.o" % (folder, name), {name: program(code, hook)})
    os.write_file(folder + "/offset", str(TASK.offsetof("tgid")))

def cause_events():
    os.write_file("/proc/self/comm", "travelled")
    os.write_file("/dev/null", "x" * 12345)
    child = spawn(["/bin/true"])
    child.wait()
    return {"renamed": 1000, "executed": child.pid, "bitfields": 10, "written": 1 << 20 | 3}

def check_values(folder):
    assert.ne(os.read_file(folder + "/offset"), str(TASK.offsetof("tgid")))
    run(["bpftool", "prog", "loadall", folder + "/values.o", "/sys/fs/bpf/values"])
    live = elf.open(folder + "/values.o").create()
    for name, code in VALUES.items():
        want = program(code, "rawtracepoint").run([1])
        by_libbpf = kernel.program("/sys/fs/bpf/values/" + name)
        assert.eq((name, by_libbpf.run([1]), live.programs[name].run([1])), (name, want, want))
        assert.ne(want, 0)

def check_hooks(folder):
    pins = "/sys/fs/bpf/hooked"
    run(["bpftool", "prog", "loadall", folder + "/hooked.o", pins, "pinmaps", pins + "_maps"])
    live = elf.open(folder + "/hooked.o").create()
    for name, unloaded in elf.open(folder + "/hooked.o").programs.items():
        attach(live.programs[name])
        attach(unloaded.section, kernel.program(pins + "/" + name))
    want = cause_events()
    assert.eq(dict(live.maps["seen"].items()), want)
    assert.eq(dict(maps.open(pins + "_maps/seen").items()), want)

def check_moved_fields(folder):
    live, here = elf.open(folder + "/timers.o").create(), maps.hash()
    outer = attach(live.programs["started"])
    inner = attach(timers(here))
    attach("tracepoint:task:task_rename", lambda ctx: None).detach()  # RCU's wait starts a timer
    inner.detach()
    outer.detach()
    assert.gt(len(here), 0)
    assert.eq([key for key in here.keys() if key not in live.maps["timers"]], [])

def check_changes(folder):
    for name, (_, _, message) in CHANGED.items():
        path = "%s/%s.o" % (folder, name)
        assert.fails(elf.open(path).create, message)
        command = ["bpftool", "prog", "load", path, "/sys/fs/bpf/" + name]
        assert.contains(run(command, check = False, capture = True).stderr, message)

def check(folder):
    for part in [check_values, check_hooks, check_moved_fields, check_changes]:
        part(folder)

def main():
    for verb, folder in zip(argv[1::2], argv[2::2]):
        {"save": save, "check": check}[verb](folder)

main()
