"""Sends system calls from probes to an `export.syscalls` log, with the memory that they point to.

The log says which memory each call needs. The numbers and layouts here are the ones that it reads.
"""

load("@bpfsh/syscalls.star", "all_arguments", "call_id")
load("@bpfsh/task.star", "task_key")

_MEMORY, _ENTERED, _RETURNED, _SIGNALLED, _ENDED, _EXEC_PATH, _EXEC_ARGUMENTS = range(7)
_BLOCK, _STRING, _STRINGS, _VECTOR, _MESSAGE = range(5)
_ONE, _NEXT_ARGUMENT, _BEHIND_NEXT_ARGUMENT, _RESULT = range(4)
_MOST_BYTES, _MOST_STRINGS, _MOST_BUFFERS, _MOST_COPIES = 4096, 64, 8, 4
_SOCKADDR_SIZE = 128
_SMALL = 256  # most pieces fit this, and a buffer takes time to clear
_COMPAT = 1 << 32

_HEAD = {"kind": btf.u64, "thread": btf.u64, "time": btf.u64}
_EVENT = btf.struct("event", _HEAD | {
    "pid": btf.u64,
    "tid": btf.u64,
    "id": btf.u64,
    "result": btf.s64,
    "losses": btf.u64,
    "args": btf.array(btf.u64, 6),
})
_PIECES = {
    room: btf.struct("piece", _HEAD | {"address": btf.u64, "data": btf.array(btf.u64, room // 8)})
    for room in (_SMALL, _MOST_BYTES + 8)
}
_DATA_AT = _PIECES[_SMALL].offsetof("data")

_COPY = btf.struct("copy", {
    "shape": btf.u8,
    "argument": btf.u8,
    "written": btf.bool,
    "count": btf.u8,
    "size": btf.u16,
    "most": btf.u16,
})
_PLAN = btf.struct("plan", {"length": btf.u64, "copies": btf.array(_COPY, _MOST_COPIES)})

def call_recorder(size, **options):
    """Makes a log with these options, and a buffer of `size` bytes that leads to it.

    For probes, the result has `.entered(regs)`, `.returned(regs, ret)`, `.execed(bprm)`,
    `.signalled(number)` and `.ended(status)`. The script calls `.flush()` and `.close()`.
    """
    stream = maps.stream(size = size)
    losses = maps.hash(key = btf.u64, value = btf.u64)  # of events, by thread
    lost_calls = maps.counter()
    log = export.syscalls(losses = losses, **options)
    stream.on(log.add)

    plans = maps.hash(key = btf.u64, value = _PLAN, max_entries = 1024)
    plans.update({
        id: {"length": len(copies), "copies": (copies * _MOST_COPIES)[:_MOST_COPIES]}
        for id, copies in log.copies.items()
    })

    def begin(type, kind, time):
        record = bpf.buffer(type)
        record.kind, record.thread, record.time = kind, task_key(current.task), time
        return record

    def new_event(kind, result):
        event = begin(_EVENT, kind, nsecs())
        event.pid, event.tid, event.result = current.pid, current.tid, result
        event.losses = losses[event.thread]
        return event

    def send_event(event):
        if not stream.write(event):
            losses[event.thread] += 1
            if event.kind == _RETURNED:
                lost_calls.add()

    def send_block(time, address, size):
        """A read that fails is no loss here: the log shows the address."""
        for room, type in _PIECES.items():
            if size > 0 and size <= room:
                piece = begin(type, _MEMORY, time)
                piece.address = address
                if bpf.probe_read_user(piece.data, size, address) == 0:
                    stream.write(piece, _DATA_AT + size)
                return

    def send_string(time, address, kind = _MEMORY):
        for room, type in _PIECES.items():
            piece = begin(type, kind, time)
            piece.address = address
            if kind == _EXEC_PATH:
                size = bpf.probe_read_kernel_str(piece.data, room, address)
            else:
                size = bpf.probe_read_user_str(piece.data, room, address)
            if size < 0:
                return
            if size < room:  # older kernels leave the NUL of an empty string out of its size
                stream.write(piece, _DATA_AT + max(size, 1))
                return
            if room > _MOST_BYTES:
                stream.write(piece, _DATA_AT + _MOST_BYTES)

    def send_strings(time, address, word):
        for i in range(_MOST_STRINGS + 1):
            send_block(time, address + i * word, word)
            pointer = _peek(address + i * word, word)
            if not pointer:
                break
            send_string(time, pointer)

    def send_vector(time, address, count, most, word):
        count = min(count & 0xffffffff, _MOST_BUFFERS)
        send_block(time, address, count * 2 * word)
        for i in range(count):
            iovec = address + i * 2 * word
            send_block(time, _peek(iovec, word), min(_peek(iovec + word, word), most))

    def send_copy(time, copy, address, next, ret, word):
        if copy.shape == _STRING:
            send_string(time, address)
        elif copy.shape == _STRINGS:
            send_strings(time, address, word)
        elif copy.shape == _VECTOR:
            send_vector(time, address, next, copy.most, word)
        elif copy.shape == _MESSAGE:
            send_block(time, address, 7 * word)
            send_block(time, _peek(address, word), min(_peek(address + word, 4), _SOCKADDR_SIZE))
            vector, count = _peek(address + 2 * word, word), _peek(address + 3 * word, word)
            send_vector(time, vector, count, copy.most, word)
        else:
            count = min(next, _MOST_BYTES)
            if copy.count == _ONE:
                count = 1
            elif copy.count == _BEHIND_NEXT_ARGUMENT:
                count = min(_peek(next, 4), _MOST_BYTES)
            elif copy.count == _RESULT:
                count = min(count, cast(ret, btf.u64))
            send_block(time, address, min(count * copy.size, copy.most))

    def send_call(kind, regs, ret):
        """What a call reads is sent again as it returns, since it may only then be in memory."""
        event = new_event(kind, ret)
        event.id = call_id(regs)
        word = 4 if event.id & _COMPAT else 8
        event.args = all_arguments(regs, word == 4)
        plan = plans[event.id]
        for i in range(plan.length):
            copy = plan.copies[i]
            address = event.args[copy.argument]
            if address and not (copy.written and (kind == _ENTERED or ret < 0)):
                next = event.args[min(copy.argument + 1, 5)]
                send_copy(event.time, copy, address, next, ret, word)
        send_event(event)

    def execed(bprm):
        time, mm = nsecs(), current.task.mm
        send_string(time, cast(bprm.filename, btf.u64), _EXEC_PATH)
        piece = begin(_PIECES[_MOST_BYTES + 8], _EXEC_ARGUMENTS, time)
        piece.address = bprm.argc
        size = cast(mm.arg_end - mm.arg_start, btf.u64)
        if size < _MOST_BYTES and bpf.probe_read_user(piece.data, size, mm.arg_start) == 0:
            stream.write(piece, _DATA_AT + size)

    def close():
        """Ends the log. Returns how many calls were lost, and how many records in all."""
        lost = stream.lost
        stream.close()
        log.close()
        return lost_calls.total(), lost

    return struct(
        entered = lambda regs: send_call(_ENTERED, regs, 0),
        returned = lambda regs, ret: send_call(_RETURNED, regs, ret),
        execed = execed,
        signalled = lambda number: send_event(new_event(_SIGNALLED, number)),
        ended = lambda status: send_event(new_event(_ENDED, status)),
        flush = log.flush,
        close = close,
    )

def _peek(address, size):
    """A number of 4 or 8 bytes in the process, or 0."""
    number = bpf.buffer(btf.array(btf.u64, 1))
    bpf.probe_read_user(number, 4 if size == 4 else 8, address)
    return number[0]
