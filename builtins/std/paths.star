"""Carries paths of any length from a probe to the script, in events that stay small."""

_SHORT, _PATH_MAX = 1024, 4096

PATH = btf.struct("path", {"short": btf.string(_SHORT + 1), "cpu": btf.u32, "at": btf.u64})

def path_reader():
    """Returns `.read(pointer)`, which gives a probe a `PATH` to emit, and `.text(path)` for the script.

    A long path waits in a map until `.text` takes it, or a probe calls `.discard(path)`.
    """
    key = btf.struct("moment", {"cpu": btf.u32, "at": btf.u64})
    long_paths = maps.hash(key = key, value = btf.string(_PATH_MAX), max_entries = 1024)

    def read(pointer):
        cpu, at = current.cpu, cast(0, btf.u64)
        whole = str(pointer, _PATH_MAX - 1) if pointer else ""
        if len(whole) > _SHORT:
            at = cast(nsecs(), btf.u64)
            long_paths[cpu, at] = whole
            if (cpu, at) in long_paths:
                return struct(short = "", cpu = cpu, at = at)
        return struct(short = str(pointer, _SHORT) if whole else "", cpu = cpu, at = cast(0, btf.u64))

    def discard(path):
        if path.at:
            long_paths.pop((path.cpu, path.at))

    def text(path):
        return long_paths.pop((path.cpu, path.at)) if path.at else path.short

    return struct(read = read, discard = discard, text = text)
