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
    "flexible": lambda ctx: current.task.thread_pid.numbers[0].nr,
    "bitfield": lambda ctx: current.task.fs.root.mnt.mnt_sb.s_magic & 0xffff,
    "flag": lambda ctx: 10 * current.task.sched_reset_on_fork + current.task.in_execve,
    "sibling": sibling,
    "open_file": open_file,
    "whole_struct": whole_struct,
    "kfunc": [asm.mov(R0, 1), asm.exit()],
}

def hooked(seen):
    def renamed(ctx):
        if ctx.newcomm == "travelled":
            seen["renamed"] = ctx.oom_score_adj + 1000

    def executed(ctx):
        if ctx.filename == "/bin/true":
            seen["executed"] = ctx.pid

    def written(ctx):
        if ctx.count == 12345:
            seen["written"] = ctx.file.f_inode.i_rdev

    return {
        "renamed": program(renamed, "tracepoint:task:task_rename"),
        "executed": program(executed, "tracepoint:sched:sched_process_exec"),
        "written": program(written, "fentry:vfs_write"),
    }

# Each of these reads something that Linux 6.1 and 6.12 have in different forms.
CHANGED = {
    "width": (lambda ctx: current.task.mm.flags + current.task.files.fdt.fd[0].f_ra.size, "rawtracepoint"),
}

def save(folder):
    programs = {name: program(code, "rawtracepoint") for name, code in VALUES.items()}
    elf.save(folder + "/values.o", programs)
    seen = maps.hash(key = btf.string(16), value = btf.s64, name = "seen")
    elf.save(folder + "/hooked.o", hooked(seen))
    for name, (code, hook) in CHANGED.items():
        elf.save("%s/%s.o" % (folder, name), {name: program(code, hook)})
    os.write_file(folder + "/offset", str(TASK.offsetof("tgid")))

def cause_events():
    os.write_file("/proc/self/comm", "travelled")
    os.write_file("/dev/null", "x" * 12345)
    child = spawn(["/bin/true"])
    child.wait()
    return {"renamed": 1000, "executed": child.pid, "written": 1 << 20 | 3}

def check(folder):
    assert.ne(os.read_file(folder + "/offset"), str(TASK.offsetof("tgid")))
    run(["bpftool", "prog", "loadall", folder + "/values.o", "/sys/fs/bpf/values"])
    live = elf.open(folder + "/values.o").create()
    for name, code in VALUES.items():
        want = program(code, "rawtracepoint").run([1])
        by_libbpf = kernel.program("/sys/fs/bpf/values/" + name)
        assert.eq((name, by_libbpf.run([1]), live.programs[name].run([1])), (name, want, want))
        print(name, want)

    pins = "/sys/fs/bpf/hooked"
    run(["bpftool", "prog", "loadall", folder + "/hooked.o", pins, "pinmaps", pins + "_maps"])
    live = elf.open(folder + "/hooked.o").create()
    for name, unloaded in elf.open(folder + "/hooked.o").programs.items():
        attach(live.programs[name])
        attach(unloaded.section, kernel.program(pins + "/" + name))
    want = cause_events()
    assert.eq(dict(live.maps["seen"].items()), want)
    assert.eq(dict(maps.open(pins + "_maps/seen").items()), want)

def main():
    for verb, folder in zip(argv[1::2], argv[2::2]):
        {"save": save, "check": check}[verb](folder)

main()
