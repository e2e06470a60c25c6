"""Per-cgroup counters while CPUs come and go."""

load("guard.star", "require_guest")

require_guest()

WITH_HOTPLUG = """
load("@bpfsh/cgroups.star", "count_cgroups")
group, cpu = cgroup.create("hotplug"), kernel.cpus[-1]
counters = count_cgroups(["syscalls:sys_enter_write"], [group])

def set_online(state):
    run(["sh", "-c", "echo %d >/sys/devices/system/cpu/cpu%d/online" % (state, cpu)])

run(["sh", "-c", "exec >/dev/null; echo; echo"], cgroup = group, cpu = cpu)
set_online(0)
run(["sh", "-c", "exec >/dev/null; echo"], cgroup = group)
readings, error = catch(counters.read)
set_online(1)
print(error or readings[group.path].values()[0].value)
"""

def test_a_cpu_that_goes_offline_keeps_its_counts_and_is_warned_of():
    result = run(["/proc/%d/exe" % os.pid, "-e", WITH_HOTPLUG], capture = True)
    assert.eq(result.stdout, "3\n")
    assert.contains(result.stderr, "warning: CPUs went offline or online")
