"""Shows which TCP connections carry the most, each second.

The bytes are payload, without retransmissions. They come from each socket's own counters, so it
does not matter how a program reads and writes.
"""

load("@bpfsh/net.star", "TCP", "check_ports", "format_ends", "has_port", "read_ends")
load("@bpfsh/net.star", "payload_received", "payload_sent", "socket_owners")
load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/tables.star", "TOP_FLAG", "row_maker")
load("@bpfsh/tool.star", "setup")

tool = setup(
    interval = (1.0, "print every this many seconds"),
    port = ([int], "show only connections with one of these ports at either end"),
    **TOP_FLAG
)
check_ports(tool.options.port)

MOST_SOCKETS = 1 << 18
NO_PREALLOC = 1
START = btf.struct("start", {"at": btf.s64, "sent": btf.s64, "received": btf.s64})

starts = maps.hash(key = btf.u64, value = START, max_entries = MOST_SOCKETS)  # by socket
polled = maps.new("hash", max_entries = MOST_SOCKETS, flags = NO_PREALLOC)
closed = maps.new("hash", max_entries = MOST_SOCKETS, flags = NO_PREALLOC)
before = {}  # what the last poll found

def follow(sk):
    """Notes a socket's counters before the first segment that is seen changes them."""
    if tool.running.value and address_of(sk) not in starts:
        tcp = as_struct(sk, "tcp_sock")
        starts[address_of(sk)] = struct(
            at = nsecs(),
            sent = min(tcp.bytes_acked, payload_sent(sk)),
            received = payload_received(sk),
        )

def record(totals, key, start, owners):
    sk = as_struct(key, "sock")
    sent, received = payload_sent(sk) - start.sent, payload_received(sk) - start.received
    if (sent > 0 or received > 0) and (tool.everything or key in owners):
        if has_port(read_ends(sk), tool.options.port):
            totals[key, start.at] = struct(
                pid = owners[key].pid,
                comm = owners[key].comm,
                ends = read_ends(sk),
                sent = max(sent, 0),
                received = received,
            )

def on_state(ctx, owners):
    if ctx.newstate == TCP.CLOSE:
        if ctx.arg0 in starts:
            record(closed, ctx.arg0, starts.pop(ctx.arg0), owners)
    elif ctx.newstate in (TCP.SYN_SENT, TCP.SYN_RECV) and ctx.arg0 not in starts:
        syn = 1 if ctx.newstate == TCP.SYN_SENT else 0
        starts[ctx.arg0] = struct(at = nsecs(), sent = syn, received = 0)
    elif ctx.newstate != TCP.LISTEN:
        follow(ctx.sk)

def follow_held():
    for key in owners:
        if as_struct(key, "sock_common").skc_state not in (TCP.SYN_SENT, TCP.LISTEN):
            follow(as_struct(key, "sock"))

def poll_all():
    for key, start in starts.items():
        record(polled, key, start, owners)

def take(totals):
    return {key: totals.pop(key) for key in totals.keys()}

def labels(key):
    pid, comm, ends = key
    return {"pid": pid, "comm": comm} | dict(ends)

def report(tick):
    poll.run()
    still_open = take(polled)
    sent, received = {}, {}
    for key, now in (still_open | take(closed)).items():  # a socket may close during the poll
        row = (now.pid, now.comm, tuple(format_ends(now.ends).items()))
        last = before.get(key, struct(sent = 0, received = 0))
        sent[row] = sent.get(row, 0) + now.sent - last.sent
        received[row] = received.get(row, 0) + now.received - last.received
    before.clear()
    before.update(still_open)
    tool.rows(tick, rows(sent = sent, received = received))

rows = row_maker(tool, labels, order = ["sent", "received"])
owners = socket_owners(tool, on_state, also_writers = True)
poll = program(poll_all, "rawtracepoint")
tool.on_start(program(follow_held, "rawtracepoint").run)
attach("rawtracepoint:tcp_probe", lambda ctx: follow(ctx.sk))  # for those that no process holds
tool.run(report)
