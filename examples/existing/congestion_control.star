"""Registers a TCP congestion control, and sends data over loopback with it.

Only sockets that ask for it by name use it. Before Linux 6.4, kill -9 leaves it
registered: remove it with `bpftool struct_ops unregister name counting_reno`.
"""

calls = maps.counter()

def on_start(ctx):
    calls["sockets"] += 1

def on_ack(ctx):
    calls["acks"] += 1
    bpf.tcp_reno_cong_avoid(ctx.arg0, ctx.arg1, ctx.arg2)

def as_reno(member):
    """Passes the socket, the context's first word, to the kernel's own function."""
    return asm.func(member, [asm.ldx(R1, R1, 0), asm.call("tcp_reno_" + member), asm.exit()])

struct_ops("tcp_congestion_ops", {
    "name": "counting_reno",
    "init": on_start,
    "cong_avoid": on_ack,
    "ssthresh": as_reno("ssthresh"),
    "undo_cwnd": as_reno("undo_cwnd"),
})

run(["perl", "-MIO::Socket::INET", "-e", r"""
    my ($TCP, $CONGESTION) = (6, 13);
    my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die $!;
    my $client = IO::Socket::INET->new(PeerAddr => "127.0.0.1", PeerPort => $server->sockport)
        or die $!;
    setsockopt($client, $TCP, $CONGESTION, "counting_reno") or die $!;
    my $peer = $server->accept;
    for (1 .. 100) {
        syswrite($client, "ping");
        sysread($peer, my $request, 4);
        syswrite($peer, "pong");
        sysread($client, my $reply, 4);
    }
"""])

print("sockets:", calls["sockets"])
print("acks:", calls["acks"])
