"""The kernel's symbols in objects and in code, and an object's own struct_ops tables."""

load("guard.star", "require_guest")

require_guest()

KERNEL = "tests/testdata/elf/kernel.bpf.o"
SAVED = "bin/objects-%s.o" % kernel.release

def load_with_libbpf(path):
    command = 'mount -t bpf bpf /sys/fs/bpf && bpftool prog loadall "$0" /sys/fs/bpf/saved'
    run(["unshare", "-m", "sh", "-c", command, path])

def saved_and_opened(programs):
    elf.save(SAVED, programs)
    load_with_libbpf(SAVED)
    obj = elf.open(SAVED)
    run(["rm", SAVED])
    return obj.create().programs

def congestion_controls():
    return os.read_file("/proc/sys/net/ipv4/tcp_available_congestion_control").split()

def test_kernel_variables():
    obj = elf.open(KERNEL)
    loaded = obj.create(["queue_cpu", "optional", "untyped"]).programs
    parsed = asm.parse(loaded["optional"].disassemble())
    assert.contains([str(ins)[5:] for ins in parsed], "ksym[no_such_variable]")
    for programs in [loaded, saved_and_opened(dict(loaded))]:
        assert.eq([programs["queue_cpu"].run([cpu]) for cpu in kernel.cpus], kernel.cpus)
        assert.eq(programs["optional"].run(), 2)
        assert.eq(programs["untyped"].run(), kernel.address("schedule") & 0xffffff)
    assert.fails(lambda: obj.create(["missing"]), "(?s)kernel.bpf.c:27.*no variable nor_this_one")
    assert.fails(lambda: obj.create(["mistyped"]), "declared as const struct rq, and the kernel's")

def test_a_kernel_var_is_not_saved():
    prog = program(lambda ctx: kernel.var("jiffies", btf.u64).value, "rawtracepoint")
    assert.fails(lambda: elf.save(SAVED, {"p": prog}), "kernel.var cannot be saved")

CONNECT = r"""
    my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die $!;
    my $client = IO::Socket::INET->new(PeerAddr => "127.0.0.1", PeerPort => $server->sockport);
    setsockopt($client, 6, 13, "plain") or die $!;
"""

def test_an_objects_own_tables():
    obj = elf.open(KERNEL)
    assert.eq(obj.struct_ops.keys(), ["linked", "plain"])
    assert.fails(lambda: struct_ops(obj.struct_ops["plain"]), "program count is not loaded")
    live = obj.create(["count", "ten", "nothing"])
    members = live.struct_ops["plain"].members
    assert.eq((members["name"], members["flags"], len(members)), ("plain", 1, 6))
    links = [struct_ops(table) for table in live.struct_ops.values()]
    assert.eq(congestion_controls()[-2:], ["linked", "plain"])
    run(["perl", "-MIO::Socket::INET", "-e", CONNECT])
    assert.eq(live.variables["inits"].value, 1)
    for link in links:
        link.detach()
    assert.true("plain" not in congestion_controls())

def test_the_kfuncs_of_a_module():
    by_hand = asm.parse("""
        r2 = 0
        *(u64 *)(r10 - 8) = r2
        *(u64 *)(r10 - 16) = r2
        *(u64 *)(r10 - 24) = r2
        *(u64 *)(r10 - 32) = r2
        *(u64 *)(r10 - 40) = r2
        *(u64 *)(r10 - 48) = r2
        *(u64 *)(r10 - 56) = r2
        r2 = r10
        r2 += -56
        r3 = 12
        r4 = r10
        r4 += -16
        r5 = 12
        call xdp_ct_lookup
        if r0 == 0 goto out
        r1 = r0
        call bpf_ct_release
    out:
        r0 = *(u32 *)(r10 - 12)  ; the error, as no protocol was given
        exit
    """)

    def compiled(ctx):
        options = bpf.buffer(btf.array(btf.s32, 4))
        found = bpf.xdp_ct_lookup(ctx, bpf.buffer(btf.array(btf.u64, 5)), 12, options, 12)
        if found:
            bpf.ct_release(found)
        return options[1]

    run(["modprobe", "nf_conntrack"])
    loaded = {"by_hand": program(by_hand, "xdp"), "compiled": program(compiled, "xdp")}
    for prog in loaded.values() + saved_and_opened(loaded).values():
        assert.eq(prog.run(packet = b"\0" * 64).result, -names.errno.EPROTO)
