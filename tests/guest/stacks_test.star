"""Stacks through modules, BPF programs and kernel threads."""

load("guard.star", "require_guest")

require_guest()

def test_a_module_is_named():
    run(["modprobe", "veth"])
    seen = maps.counter()
    attach("kprobe:veth_setup", lambda ctx: seen[current.kstack].add())
    run(["busybox", "ip", "link", "add", "stacks0", "type", "veth"])
    run(["busybox", "ip", "link", "del", "stacks0"])
    assert.eq(set([str(stack).splitlines()[0].split("+")[0] + str(stack).splitlines()[0][-7:] for stack in seen]), set(["veth_setup (veth)"]))

def test_a_bpf_program_is_named_after_it_has_gone():
    def spinner(ctx):
        for _ in range(200000):
            spun.value += 1

    spun, seen = maps.var(0), maps.counter()
    child = spawn(["sync"])
    link = attach("rawtracepoint:sched_process_exit", spinner, pid = child.pid)
    attach("profile:hz:997", lambda ctx: seen[current.kstack].add(), pid = child.pid)
    child.wait()
    link.detach()
    sleep(0.2)
    assert.true([name for stack in seen for name in stack.symbols if name.startswith("bpf_prog_") and name.endswith("_spinner")], seen)

def test_a_kernel_thread_has_no_user_stack_to_lose():
    seen = maps.counter()

    def on_switch(ctx):
        if not ctx.prev.mm:
            seen[current.ustack].add()

    link = attach("rawtracepoint:sched_switch", on_switch)
    sleep(0.05)
    assert.eq((set([len(stack.symbols) for stack in seen]), link.errors), (set([0]), {}))

def test_every_hook_on_a_function_gives_one_stack():
    seen, worker = maps.hash(), bench.syscall("getuid")

    def count(ctx):
        seen[current.kstack] += 1

    for kind in ["fentry", "fentry", "fexit", "kprobe"]:
        attach(kind + ":from_kuid_munged", count, pid = worker.pid)
    worker.run(10)
    assert.eq([(stack.symbols[0], calls) for stack, calls in seen.items()], [("from_kuid_munged", 40)])
