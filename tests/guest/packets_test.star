"""Test runs of programs that take a packet."""

load("guard.star", "require_guest")

require_guest()

ETHERNET = [2] * 6 + [4] * 6 + [0x08, 0x00]
IPV4 = [0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 127, 0, 0, 1, 127, 0, 0, 1]
UDP = [0, 53, 0, 53, 0, 8, 0, 0]
FRAME = ETHERNET + IPV4 + UDP
TTL = 8  # in the IP header

def outcome(code, kind):
    after = program(code, kind).run(packet = bytes(FRAME))
    return after.result, list(after.packet.elems())

def test_a_function_without_a_result_lets_the_packet_through():
    for kind, passes in {"xdp": 2, "tc": 0, "socket_filter": -1, "cgroup_skb": 1}.items():
        assert.eq(outcome(lambda ctx: None, kind), (passes, FRAME))
        assert.eq(outcome([asm.mov(R0, 1), asm.exit()], kind), (1, FRAME))

def test_a_packet_is_changed():
    def lower_ttl(load_bytes, store_bytes):
        def probe(ctx):
            ttl = bpf.buffer(btf.array(btf.u8, 1))
            load_bytes(ctx, len(ETHERNET) + TTL, ttl)
            ttl[0] -= 1
            store_bytes(ctx, len(ETHERNET) + TTL, ttl)
            return 3

        return probe

    want = ETHERNET + IPV4[:TTL] + [63] + IPV4[TTL + 1:] + UDP
    in_xdp = lower_ttl(
        lambda ctx, at, into: bpf.xdp_load_bytes(ctx, at, into, 1),
        lambda ctx, at, data: bpf.xdp_store_bytes(ctx, at, data, 1),
    )
    in_tc = lower_ttl(
        lambda ctx, at, into: bpf.skb_load_bytes(ctx, at, into, 1),
        lambda ctx, at, data: bpf.skb_store_bytes(ctx, at, data, 1, 0),
    )
    assert.eq([outcome(in_xdp, "xdp"), outcome(in_tc, "tc")], [(3, want)] * 2)

def test_a_packet_changes_its_size():
    assert.eq(outcome(lambda ctx: bpf.xdp_adjust_head(ctx, 14), "xdp"), (0, IPV4 + UDP))
    assert.eq(outcome(lambda ctx: bpf.xdp_adjust_tail(ctx, 500), "xdp"), (0, FRAME + [0] * 500))

def test_the_context_and_maps():
    seen = maps.stream()
    for kind in ["tc", "socket_filter", "cgroup_skb"]:
        outcome(lambda ctx: seen.emit(len = ctx.len, protocol = ctx.protocol), kind)
    assert.eq([(s.len, s.protocol) for s in seen.read()], [(42, 8), (28, 8), (28, 8)])
    assert.eq(outcome(lambda ctx: ctx.ingress_ifindex, "xdp")[0], 1)  # loopback
    assert.eq(outcome(lambda ctx: ctx.ifindex, "tc")[0], 1)

def test_wrong_runs_are_refused():
    nothing = lambda ctx: None
    prog = program(nothing, "tc")
    assert.fails(prog.run, "give packet=")
    assert.fails(lambda: prog.run(packet = b"short"), "has 5 bytes")
    assert.fails(lambda: prog.run(packet = bytes(FRAME * 2000)), "too long")
    assert.fails(lambda: prog.run(packet = "text"), "want bytes")
    assert.fails(lambda: prog.run([1], packet = bytes(FRAME)), "neither args nor cpu")
    assert.fails(lambda: outcome(nothing, "rawtracepoint"), "takes no packet")
    assert.fails(lambda: attach("xdp", nothing), "not attached")
