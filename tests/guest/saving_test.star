"""A result that would end with the guest is refused."""

load("guard.star", "require_guest")

require_guest()

SELF = "/run/bpfsh/bpfsh"
REFUSAL = "would end with the guest"

def test_a_script_cannot_save_to_the_guests_memory():
    link = "bin/link-%s" % os.read_file("/proc/sys/kernel/random/boot_id").strip()
    run(["ln", "-s", "/tmp/result", link])
    for path in ["/tmp/result", "/var/tmp/result", "/run/result", "/dev/shm/result", link]:
        assert.fails(lambda: plot.bars({}).save(path), REFUSAL)
        assert.fails(lambda: btf.spec([btf.u8]).save(path), REFUSAL)
        assert.fails(lambda: export.folded({}, path), REFUSAL)
        assert.fails(lambda: export.pprof({}, path), REFUSAL)
        assert.fails(lambda: os.read_file(path), "no such file")
    run(["rm", link])
    plot.bars({}).save("/dev/null")

def test_a_command_cannot_either():
    os.write_file("/tmp/small.btf", btf.spec([btf.u8]).marshal())
    for status, arguments in [
        (2, ["test", "--junit", "/tmp/result", "tests/guest/guest_test.star"]),
        (1, ["btf", "merge", "-o", "/tmp/result", "/tmp/small.btf"]),
    ]:
        refused = run(["env", "-i", SELF] + arguments, capture = True, check = False)
        assert.eq((refused.status, refused.stdout), (status, ""))
        assert.contains(refused.stderr, REFUSAL)
