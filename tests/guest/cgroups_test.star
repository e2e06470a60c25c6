"""Counters while CPUs come and go."""

load("@bpfsh/cgroups.star", "count_cgroups")
load("guard.star", "require_guest")

require_guest()

WRITES = "syscalls:sys_enter_write"
CPU = kernel.cpus[-1]

def set_online(state):
    os.write_file("/sys/devices/system/cpu/cpu%d/online" % CPU, str(state))

def while_offline(action):
    set_online(0)
    result, error = catch(action)
    set_online(1)
    assert.eq(error, None)
    return result

def write(times, group, cpu = CPU):
    run(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=%d" % times, "status=none"], cgroup = group, cpu = cpu)

def test_counters_follow_a_cpu_that_comes_online():
    group = cgroup.create("hotplug")

    def open():
        """Returns a function that reads the writes of the group, as counted in three ways."""
        by_cgroup = count_cgroups([WRITES], [group])
        alone = perf.open(WRITES, cgroup = group)
        grouped = perf.open("{cs,%s}" % WRITES, cgroup = group)[WRITES]
        return lambda: [by_cgroup.read()[group.path][WRITES].value, alone.read().value, grouped.read().value]

    early = open()
    write(20, group)
    late = while_offline(open)
    assert.eq(early() + late(), [20] * 3 + [0] * 3)
    write(300, group)
    assert.eq(early() + late(), [320] * 3 + [300] * 3)

    while_offline(lambda: write(1, group, cpu = kernel.cpus[0]))
    assert.eq(early() + late(), [321] * 3 + [301] * 3)
    write(5, group)
    assert.eq(early() + late(), [326] * 3 + [306] * 3)

def test_a_counter_follows_without_being_read():
    clock = while_offline(lambda: perf.open("cpu-clock"))
    for _ in every(0.01, duration = 30):
        if CPU in clock.cpus:
            break
    assert.eq(clock.cpus, kernel.cpus)
