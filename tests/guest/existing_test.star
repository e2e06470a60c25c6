"""What changes the whole machine: struct_ops, run-time statistics and pins."""

load("guard.star", "require_guest")

require_guest()

BPFSH = "/proc/%d/exe" % os.pid
TEN = [asm.mov(R0, 10), asm.exit()]
MINIMAL = {"name": "minimal", "ssthresh": TEN, "undo_cwnd": TEN, "cong_avoid": TEN}

def congestion_controls():
    return os.read_file("/proc/sys/net/ipv4/tcp_available_congestion_control").split()

def test_struct_ops_is_there_until_detached():
    link = struct_ops("tcp_congestion_ops", MINIMAL)
    assert.contains(congestion_controls(), "minimal")
    assert.eq(link.hooks[0], "struct_ops:tcp_congestion_ops:ssthresh")
    assert.eq((len(link.programs), link.missed, link.errors), (3, 0, {}))
    assert.fails(lambda: struct_ops("tcp_congestion_ops", MINIMAL), "registered already")
    assert.contains(congestion_controls(), "minimal")
    link.detach()
    link.detach()
    assert.true("minimal" not in congestion_controls())
    assert.fails(lambda: struct_ops("tcp_congestion_ops", {"name": "partial", "ssthresh": TEN}), "it needs name, ssthresh, undo_cwnd")

def test_a_connection_uses_it_and_exit_unregisters_it():
    output = run([BPFSH, "examples/existing/congestion_control.star"], capture = True).stdout.split()
    assert.eq(output[:3], ["sockets:", "1", "acks:"])
    assert.ge(int(output[3]), 100)  # each reply acknowledges its request, and closing may add more
    assert.true("counting_reno" not in congestion_controls())

def test_statistics_are_on_only_while_asked_for():
    prog = program(TEN, "rawtracepoint")
    thrice = lambda: [prog.run() for _ in range(3)]
    thrice()
    during = prog.stats(thrice)
    assert.eq((during.runs, during.missed), (3, 0))
    assert.gt(during.ns, 0)
    thrice()
    assert.eq(prog.stats(0).runs, 0)

    holder = kernel.program(prog.id)
    assert.eq(holder.stats().runs, 3)
    thrice()
    assert.eq(holder.stats().runs, 6)
    holder.close()
    thrice()
    assert.eq(prog.stats().runs, 6)

def test_a_pin_outlives_its_program():
    run(["mount", "-t", "bpf", "bpf", "/sys/fs/bpf"])
    prog = program(TEN, "rawtracepoint", name = "pinned")
    for name in ["one", "two"]:
        prog.pin("/sys/fs/bpf/" + name)
    assert.fails(lambda: prog.pin("/sys/fs/bpf/one"), "it exists")
    id = prog.id
    prog.close()
    again = kernel.program("/sys/fs/bpf/one")
    assert.eq((again.id, again.name, again.run()), (id, "pinned", 10))
    assert.fails(lambda: kernel.program("/sys/fs/bpf/three"), "nothing is pinned")
    run(["umount", "/sys/fs/bpf"])
