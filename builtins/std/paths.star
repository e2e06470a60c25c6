"""Carries paths of any length from a probe to the script, in events that stay small."""

_SHORT, _PATH_MAX = 1024, 4096

PATH = btf.struct("path", {"short": btf.string(_SHORT + 1), "cpu": btf.u32, "at": btf.u64})

def path_reader():
    """Returns `.read(pointer)`, which gives a probe a `PATH` to emit, and `.text(path)`.

    A long path waits in a map until the script takes it with `.text`, or a probe calls
    `.discard(path)`.
    """
    key = btf.struct("moment", {"cpu": btf.u32, "at": btf.u64})
    long_paths = maps.hash(key = key, value = btf.string(_PATH_MAX), max_entries = 1024)

    def read(pointer):
        cpu, at = current.cpu, cast(0, btf.u64)
        if pointer and _is_long(cast(pointer, btf.u64)):
            at = cast(nsecs(), btf.u64)
            long_paths[cpu, at] = str(pointer, _PATH_MAX - 1)
            if (cpu, at) not in long_paths:
                at = cast(0, btf.u64)
        short = str(pointer, _SHORT) if pointer and not at else ""
        return struct(short = short, cpu = cpu, at = at)

    def discard(path):
        if path.at:
            long_paths.pop((path.cpu, path.at))

    def text(path):
        return long_paths.pop((path.cpu, path.at)) if path.at else path.short

    return struct(read = read, discard = discard, text = text)

def _is_long(address):
    """The kernel measures a string in far fewer instructions than `len` takes."""
    size = _SHORT + 2
    room = bpf.buffer(btf.string(size))
    if address >> 63:
        return bpf.probe_read_kernel_str(room, size, address) == size
    return bpf.probe_read_user_str(room, size, address) == size
