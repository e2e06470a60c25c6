"""Events that the kernel keeps from a probe are seen after all, or counted."""

load("guard.star", "require_guest")

require_guest()

BPFSH = "/proc/%d/exe" % os.pid
SAMPLE_RATE = "/proc/sys/kernel/perf_event_max_sample_rate"

def wait_until(condition):
    while not condition():
        sleep(0.02)

# Each write runs a kprobe that prints, and so fires bpf_trace_printk inside a probe.
NESTED = """
say = [asm.stx(R10, -8, ord("x")), asm.mov(R1, R10), asm.add(R1, -8), asm.mov(R2, 2), asm.call("trace_printk")]
inner = attach("tracepoint:bpf_trace:bpf_trace_printk", lambda ctx: None)

def nest(writes):
    child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "count=%d" % writes, "status=none"])
    attach("kprobe:vfs_write", [say, asm.mov(R0, 0), asm.exit()], pid = child.pid)
    child.wait()

print(inner.missed)
nest(7)
print(inner.missed)
nest(5)
"""

def test_a_tracepoint_inside_a_probe_is_counted_and_warned_of_after_a_look():
    got = run([BPFSH, "-e", NESTED], capture = True)
    assert.eq(got.stdout, "0\n7\n")
    assert.contains(got.stderr, "did not run the probe for 5 more events on tracepoint:bpf_trace:")

def check_throttled(hook, period):
    samples, start = maps.counter(), nsecs()
    link = attach(hook, lambda ctx: samples.add())
    wait_until(lambda: (link.missed or 0) >= 100)
    link.detach()
    assert.le(samples.total() + link.missed, len(kernel.cpus) * (nsecs() - start) // period)

def test_throttled_samples_are_counted():
    before = os.read_file(SAMPLE_RATE)
    os.write_file(SAMPLE_RATE, "250")
    errors = [
        catch(lambda: check_throttled("profile:us:500", 500000))[1],
        catch(lambda: check_throttled("software:cpu-clock:500000", 500000))[1],
    ]
    os.write_file(SAMPLE_RATE, before)
    assert.eq(errors, [None, None])

def test_samples_inside_a_probe_are_counted():
    work, turns = bench.syscall("getuid"), maps.counter()

    def slow(ctx):
        for _ in range(3000):
            turns.add()

    samples, idle = maps.counter(), spawn(["true"])
    attach("tracepoint:syscalls:sys_enter_getuid", slow, pid = work.pid)
    start = nsecs()
    link = attach("profile:hz:99", lambda ctx: samples.add(), pid = work.pid)
    everyone = attach("profile:hz:99", lambda ctx: None)
    other = attach("profile:hz:99", lambda ctx: None, pid = idle.pid)
    while link.missed < 5 or everyone.missed < 5:
        work.run(100)
    link.detach()
    assert.le(samples.total() + link.missed, len(kernel.cpus) * (nsecs() - start) * 99 // 1000000000)
    assert.eq(other.missed, 0)

def set_online(cpu, state):
    os.write_file("/sys/devices/system/cpu/cpu%d/online" % cpu, str(state))

def test_a_cpu_that_comes_online_is_sampled():
    cpu, early, late = kernel.cpus[-1], maps.counter(), maps.counter()
    attach("profile:hz:99", lambda ctx: early[current.cpu].add())
    set_online(cpu, 0)
    early.drain()
    _, error = catch(lambda: attach("profile:hz:99", lambda ctx: late[current.cpu].add()))
    set_online(cpu, 1)
    assert.eq(error, None)
    wait_until(lambda: cpu in early.keys() and cpu in late.keys())

def test_a_shared_name_is_probed_where_it_can_be():
    def count(hooks):
        calls = maps.counter()
        child = spawn(["dd", "if=/proc/kallsyms", "bs=1", "count=1", "of=/dev/null", "status=none"])
        link = attach(hooks, lambda ctx: calls.add(), pid = child.pid)
        child.wait()
        assert.eq(link.skipped, {})
        return calls.total()

    # Some of the functions named s_start are the tracer's own, which take no probes.
    for kind in ("kprobe:", "kretprobe:"):
        assert.eq(count(kind + "s_start"), 1)
        assert.eq(count([kind + "s_start", kind + "kernel_restart"]), 1)

# A loaded program cannot go on a multi link, so its kretprobe is defined in tracefs.
KILLED = """
attach(program([asm.mov(R0, 0), asm.exit()], "kretprobe:kernel_restart"))
run(["sh", "-c", "cat %s; kill -9 %%d" %% os.pid])
"""

def test_no_kretprobe_is_left_in_tracefs_after_kill():
    folder = run(["mktemp", "-d"], capture = True).stdout.strip()
    run(["mount", "-t", "tracefs", "tracefs", folder])
    events = folder + "/kprobe_events"
    got = run([BPFSH, "-e", KILLED % events], capture = True, check = False)
    wait_until(lambda: "kernel_restart" not in os.read_file(events))
    run(["umount", folder])
    assert.contains(got.stdout, "r4096:bpfsh_")
