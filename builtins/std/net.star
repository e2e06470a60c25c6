"""Byte order, and TCP sockets. bpfsh runs only on little-endian machines."""

load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/syscalls.star", "argument", "on_call_return", "on_call_start")
load("@bpfsh/task.star", "each_process", "file_of", "program_comm")
load("@bpfsh/tool.star", "has_kprobe", "usage")
load("@bpfsh/uring.star", "OP", "on_accept_request", "on_request_file")

_AF_INET, _AF_INET6 = 2, 10
_SOCK_STREAM = 1
_S_IFMT, _S_IFSOCK = 0o170000, 0o140000
_IPPROTO_TCP, _IPPROTO_MPTCP = 6, 262
_SOCK_DONE = 1 << 1  # the peer's FIN has come, and has been counted as a byte
_OWNER = btf.struct("owner", {"pid": btf.s32, "comm": btf.string(16)})
_WRITING_CALLS = """
    write writev pwritev2 send sendto sendmsg sendmmsg sendfile sendfile64 splice
""".split()
_WRITING_REQUESTS = [
    OP.WRITE,
    OP.WRITEV,
    OP.WRITE_FIXED,
    OP.SEND,
    OP.SENDMSG,
    OP.SEND_ZC,
    OP.SENDMSG_ZC,
    OP.SPLICE,
]

TCP_STATES = {
    1: "ESTABLISHED",
    2: "SYN_SENT",
    3: "SYN_RECV",
    4: "FIN_WAIT1",
    5: "FIN_WAIT2",
    6: "TIME_WAIT",
    7: "CLOSE",
    8: "CLOSE_WAIT",
    9: "LAST_ACK",
    10: "LISTEN",
    11: "CLOSING",
    12: "NEW_SYN_RECV",
}
TCP = struct(**{name: number for number, name in TCP_STATES.items()})

# The columns that `format_ends` fills, with their widths for `tool.events`.
ENDS_COLUMNS = {"laddr": -15, "lport": 5, "raddr": -15, "rport": 5}

def ntohs(n):
    """Swaps 16 bits between the network's order and the machine's, in a probe or the script."""
    return byteswap(n, 2)

def ntohl(n):
    """The same for 32 bits."""
    return byteswap(n, 4)

htons, htonl = ntohs, ntohl

def check_ports(ports):
    """Ends the script with a usage error unless each value of --port is a port number."""
    for port in ports:
        if port < 0 or port > 65535:
            usage("--port must be from 0 to 65535")

def is_tcp(sk):
    """In a probe, whether a `struct sock` is TCP's. Other protocols share its tracepoints."""
    if sk.sk_protocol != _IPPROTO_TCP or sk.sk_type != _SOCK_STREAM:
        return False
    return sk.__sk_common.skc_family in (_AF_INET, _AF_INET6)

def socket_of(fd):
    """In a probe, the `struct sock` behind a descriptor of the current task, or a null pointer.

    For a multipath socket it is that of the first subflow.
    """
    return _socket_in(file_of(current.task, fd))

def _socket_in(file):
    if file and file.f_inode.i_mode & _S_IFMT == _S_IFSOCK and file.private_data:
        return _first_subflow(as_struct(file.private_data, "socket").sk)
    return as_struct(0, "sock")

def _first_subflow(sk):
    if "struct mptcp_sock" in btf.kernel and sk and sk.sk_protocol == _IPPROTO_MPTCP:
        return as_struct(sk, "mptcp_sock").first
    return sk

def on_accept(tool, accepted):
    """Calls `accepted(sk, task)` in a probe for each TCP connection that a chosen task accepts."""

    def report(sk, task):
        if sk and is_tcp(sk):
            accepted(sk, task)

    def on_graft(ctx):
        report(_first_subflow(ctx.sk), current.task)

    def on_return(call):
        report(socket_of(call.ret), current.task)

    # A return probe would miss the accept that a server was already waiting in.
    if has_kprobe("security_sock_graft"):
        tool.attach("kprobe:security_sock_graft", on_graft)
    else:
        on_call_return(tool, ["accept", "accept4"], on_return)
        on_accept_request(tool, lambda file, task: report(_socket_in(file), task))

def read_ends(sk):
    """In a probe, the addresses and ports of a `struct sock` or `request_sock`, to emit."""
    common = as_struct(sk, "sock_common")

    # Closing a socket clears skc_num.
    port = common.skc_num or ntohs(as_struct(sk, "inet_sock").inet_sport)
    has_ipv6 = hasattr(common, "skc_v6_daddr")
    return struct(
        ipv6 = common.skc_family == _AF_INET6,
        local4 = common.skc_rcv_saddr,
        remote4 = common.skc_daddr,
        local6 = bytes(common.skc_v6_rcv_saddr) if has_ipv6 else 0,
        remote6 = bytes(common.skc_v6_daddr) if has_ipv6 else 0,
        local_port = port,
        remote_port = ntohs(common.skc_dport),
    )

def format_ends(ends):
    """In the script, what `read_ends` gave as a dict.

    An IPv6 socket that speaks IPv4 has IPv4 addresses.
    """
    ipv6 = ends.ipv6 and not names.ip(ends.remote6).startswith("::ffff:")
    return {
        "laddr": names.ip(ends.local6 if ipv6 else ends.local4),
        "lport": ends.local_port,
        "raddr": names.ip(ends.remote6 if ipv6 else ends.remote4),
        "rport": ends.remote_port,
    }

def has_port(ends, ports):
    """In a probe, whether either port that `read_ends` gave is in a list, or the list is empty."""
    return not ports or ends.local_port in ports or ends.remote_port in ports

def payload_sent(sk):
    """In a probe, the bytes that a TCP socket has sent, and 1 for its SYN if it connected.

    The kernel's bytes_sent also counts retransmissions, and attempts that never left the machine.
    """
    tcp = as_struct(sk, "tcp_sock")
    acknowledged = tcp.bytes_acked  # first, so that an ACK meanwhile is not counted twice
    first_unacknowledged = tcp.snd_una
    used = acknowledged + ((tcp.snd_nxt - first_unacknowledged) & 0xffffffff)
    closing = sk.__sk_common.skc_state in (TCP.FIN_WAIT1, TCP.FIN_WAIT2, TCP.CLOSING, TCP.LAST_ACK)
    return used - int(closing and tcp.snd_nxt == tcp.write_seq)

def payload_received(sk):
    """In a probe, the bytes that a TCP socket has received in order."""
    fin = 1 if sk.__sk_common.skc_flags & _SOCK_DONE else 0
    return as_struct(sk, "tcp_sock").bytes_received - fin

def socket_owners(tool, on_state = None, also_writers = False):
    """Returns a map from a TCP socket's address to the `.pid` and `.comm` of its owner.

    Most TCP events run in interrupts, where the current task is a bystander. A task that `tool`
    chooses becomes an owner when it connects, listens or accepts. With `also_writers`, it also
    does by writing to a socket, or by holding it at the start.
    `on_state(ctx, owners)` runs at each change of state.
    """
    owners = maps.hash(key = btf.u64, value = _OWNER, max_entries = 1 << 18)

    def claim(sk, task):
        owners[address_of(sk)] = struct(pid = tool.pid_of(task), comm = program_comm(task))

    def claim_open(sk, task):
        claim(sk, task)
        if sk.__sk_common.skc_state == TCP.CLOSE:  # perhaps just now, on another CPU
            owners.pop(address_of(sk))

    def adopt(file, task):
        sk = _socket_in(file)
        if sk and is_tcp(sk) and address_of(sk) not in owners:
            claim_open(sk, task)

    def adopt_all(task):
        if task.files and tool.chosen(task):
            for fd in range(task.files.fdt.max_fds):
                adopt(file_of(task, fd), task)

    def on_write(call):
        fd = argument(call, 2) if call.name == "splice" else argument(call, 0)
        adopt(file_of(current.task, cast(fd, btf.s32)), current.task)

    def on_change(ctx):
        if not is_tcp(ctx.sk):
            return
        if ctx.newstate in (TCP.SYN_SENT, TCP.LISTEN) and tool.chosen(current.task):
            claim(ctx.sk, current.task)
        if on_state:
            on_state(ctx, owners)
        if ctx.newstate == TCP.CLOSE:
            owners.pop(address_of(ctx.sk))

    attach("rawtracepoint:inet_sock_set_state", on_change)
    on_accept(tool, claim_open)
    if also_writers:
        tool.on_start(program(lambda: each_process(adopt_all), "rawtracepoint").run)
    if also_writers and not tool.everything:  # a chosen task may be handed a socket later
        on_call_start(tool, _WRITING_CALLS, on_write)
        on_request_file(tool, _WRITING_REQUESTS, lambda file: adopt(file, current.task))
    return owners
