"""Shows each TCP segment that the kernel drops, with the reason and the function.

A segment belongs to the owner of its socket. One that reached no socket, as at a closed port or a
firewall, belongs to no task, and so shows only when there is no filter.
"""

load("@bpfsh/net.star", "TCP", "TCP_STATES", "check_ports", "socket_owners")
load("@bpfsh/packets.star", "format_segment", "on_segment_drop")
load("@bpfsh/tool.star", "setup")

tool = setup(
    port = ([int], "show only segments with one of these ports at either end"),
    all = (False, "also show what the kernel discards in the ordinary course of closing"),
)
check_ports(tool.options.port)

SEGMENT_COLUMNS = {"saddr": -15, "sport": 5, "daddr": -15, "dport": 5, "flags": -11}
COLUMNS = {"pid": 7, "comm": -15} | SEGMENT_COLUMNS | {"state": -11, "reason": -20, "function": 0}
REASONS = {}
if "enum skb_drop_reason" in btf.kernel:
    for name, number in btf.kernel["enum skb_drop_reason"].values.items():
        REASONS[number] = name.removeprefix("SKB_DROP_REASON_")
PURGED = [number for number, name in REASONS.items() if name == "QUEUE_PURGE"]
UNSPECIFIED = [number for number, name in REASONS.items() if name == "NOT_SPECIFIED"]
AFTER_FIN = [TCP.CLOSE_WAIT, TCP.CLOSING, TCP.LAST_ACK, TCP.TIME_WAIT, TCP.CLOSE]

def describe(event):
    return format_segment(event.segment) | {
        "state": TCP_STATES.get(event.state),
        "reason": REASONS.get(event.reason),
        "function": kernel.symbol(event.location),
    }

emit = tool.events(COLUMNS, describe)
owners = socket_owners(tool, also_writers = True)

def is_ordinary(state, reason):
    """Whether TCP has already acted on the segment, as on most FINs and the ACKs that follow."""
    return reason in PURGED or state in AFTER_FIN and reason in UNSPECIFIED

def on_drop(segment, sk, reason, location):
    key, ports, state = address_of(sk), tool.options.port, sk.__sk_common.skc_state if sk else 0
    if is_ordinary(state, reason) and not tool.options.all:
        return
    if not tool.running.value or not (tool.everything or key in owners):
        return
    if not ports or segment.sport in ports or segment.dport in ports:
        emit(
            pid = owners[key].pid,
            comm = owners[key].comm,
            segment = segment,
            state = state,
            reason = reason,
            location = location,
        )

on_segment_drop(on_drop)
tool.run()
