"""What kill -9 would leave in the kernel itself."""

load("guard.star", "require_guest")

require_guest()

KILLED = """
ten = [asm.mov(R0, 10), asm.exit()]
struct_ops("tcp_congestion_ops", {"name": "orphan", "ssthresh": ten, "undo_cwnd": ten, "cong_avoid": ten})
print(os.read_file(argv[1]))
print(cgroup.create("orphan").path)
run(["sh", "-c", "setsid sleep 600 & echo $!; kill -9 $PPID"], cgroup = "/orphan")
"""
AVAILABLE = "/proc/sys/net/ipv4/tcp_available_congestion_control"

def test_kill_9_leaves_no_table_cgroup_or_daemon():
    killed = run(["/proc/%d/exe" % os.pid, "-e", KILLED, AVAILABLE], capture = True, check = False)
    words = killed.stdout.split()
    assert.eq((killed.signal, killed.stderr), ("SIGKILL", ""))
    assert.contains(words, "orphan")
    for tick in every(0.05):
        if "orphan" not in os.read_file(AVAILABLE) and not cgroup.find("/orphan"):
            break
        assert.lt(tick.elapsed, 60, "the table or the cgroup is left")
    stat, gone = catch(lambda: os.read_file("/proc/%s/stat" % words[-1]))
    assert.true(gone or ") Z " in stat, stat)
