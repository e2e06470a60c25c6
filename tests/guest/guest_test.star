"""What a script can count on in a guest."""

load("guard.star", "require_guest")

require_guest()

def test_host_files_are_read_only():
    assert.contains(os.read_file("go.mod"), "module ")
    assert.fails(lambda: os.write_file("/usr/bpfsh-test", "text"), "read-only")

def test_tmp_is_scratch():
    os.write_file("/tmp/bpfsh-test", "text")
    assert.eq(os.read_file("/tmp/bpfsh-test"), "text")

def test_only_loopback():
    assert.contains(os.read_file("/sys/class/net/lo/flags"), "0x9")
    assert.eq(run(["sh", "-c", "ls -d /sys/class/net/*/device"], capture = True, check = False).status, 2)

# Each sum stores the signs of big integers, which QEMU 7.2 gets wrong unless their memory is locked.
SUMS = """
values = [sign * (1 << shift) for sign in (1, -1) for shift in (0, 1, 8, 31, 32, 33, 62)] * 4
assert.eq([i for i in range(3000) if sum(values) != 0], [])
locked = os.read_file("/proc/self/status").split("VmLck:")[1].split()[0] != "0"
assert.eq(locked, "bpfsh.emulated=1" in os.read_file("/proc/cmdline") and "x86_64" in argv[1])
"""

def test_arithmetic_is_right_for_any_user_and_environment():
    nobody = ["env", "-i", "/usr/bin/setpriv", "--reuid=65534", "/run/bpfsh/bpfsh"]
    run(nobody + ["-e", SUMS, run(["uname", "-m"], capture = True).stdout])
