"""Finds the programs and libraries that have the chosen processes' allocators."""

load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/syscalls.star", "argument", "on_call_return")
load("@bpfsh/task.star", "each_process", "file_of", "under_cgroup")
load("@bpfsh/tool.star", "usage")

_PREFIXES = ["", "je_", "_rjem_"]  # jemalloc's, inside a program
_LIBRARIES = ["libjemalloc*", "libtcmalloc*", "libmimalloc*", "ld-musl*"]
_PROT_EXEC = 4
_GROWS_AS_NEEDED = 1  # BPF_F_NO_PREALLOC
_NO_MALLOC = "%s has no malloc to follow, as it is static and stripped or manages its own memory"

def malloc_prefixes(binary):
    """What comes before "malloc" in the names of a file's allocators. Most files have none."""

    # A narrower pattern would first be looked up as a name, in an index that takes much memory.
    hooks, _ = catch(lambda: kernel.hooks("uretprobe:%s:*alloc*" % binary))
    defined = [hook.rpartition(":")[2] for hook in hooks or []]
    return [prefix for prefix in _PREFIXES if prefix + "malloc" in defined]

def allocator_files(tool, named):
    """Returns the `.binaries` to probe, and `.left_out(probed)`, which says what those miss."""
    for binary in named:
        if not malloc_prefixes(binary):
            usage("--allocator: %s is not a program or a library with a malloc, " % binary +
                  "nor one of the kernel's allocators")
    mapped, gaps = _mapped_allocators(_running_processes(tool))
    if tool.options.pid and gaps:
        usage("--pid: " + gaps[0])

    expected = []
    if not tool.options.pid:
        expected = os.getenv("LD_PRELOAD", "").replace(":", " ").split() + _installed_allocators()
    others = [binary for binary in expected if not _is_libc(binary) and malloc_prefixes(binary)]
    others += [file.binary for file in mapped if not _is_libc(file.path)]
    later_files = _watch_later_files(tool)

    def left_out(probed):
        followed = [catch(lambda: os.realpath(path))[0] for path in probed]
        followed += [file.path for file in mapped]
        sentences = []
        for path, is_static in later_files():
            if path in followed or _is_libc(path):
                continue
            if malloc_prefixes(path):
                sentences.append("%s has its own malloc; add --allocator %s" % (path, path))
            elif is_static and not _is_loader(path):
                sentences.append(_NO_MALLOC % path)
        return {sentence: None for sentence in gaps + sentences}.keys()

    binaries = {binary: None for binary in ["libc"] + named + others}.keys()
    return struct(binaries = binaries, left_out = left_out)

def _is_libc(path):
    """A hook on "libc" is in every copy of it that the processes use."""
    return re.search(r"/libc(\.so\.6|-[0-9.]+\.so)( \(deleted\))?$", path) != None

def _is_loader(path):
    """A process with one has a C library, or soon will."""
    return "/ld-" in path

def _installed_allocators():
    found = [catch(lambda: kernel.hooks("uprobe:%s:malloc" % name))[0] for name in _LIBRARIES]
    return [hook[len("uprobe:"):-len(":malloc")] for hooks in found for hook in hooks or []]

def _running_processes(tool):
    if tool.options.pid or tool.child:
        return [tool.options.pid or tool.child.pid]
    if not tool.cgroup:
        return []
    pids = maps.hash(key = btf.s32, value = btf.bool, max_entries = 65536)

    def note(task):
        if under_cgroup(task, tool.cgroup):
            pids[tool.pid_of(task)] = True

    program(lambda: each_process(note), "rawtracepoint").run()
    return pids.keys()

def _code_files(pid):
    """The files whose code a process maps. Each `.binary` leads to it even if it was deleted."""
    files = []
    for line in catch(lambda: os.read_lines("/proc/%d/maps" % pid))[0] or []:
        place, permissions, _, device, inode, path = (line.split(None, 5) + [""])[:6]
        if "x" in permissions and inode != "0":
            place = "%x-%x" % tuple([int(address, 16) for address in place.split("-")])
            binary = "/proc/%d/map_files/%s" % (pid, place)
            files.append(struct(id = (device, inode), path = path, binary = binary))
    return files

def _has_malloc(file):
    """glibc's two files are known, and their debug data would take long to read."""
    return _is_libc(file.path) or "/ld-linux" not in file.path and malloc_prefixes(file.binary)

def _mapped_allocators(pids):
    """Returns the files with a malloc, and a sentence for each process that has none."""
    with_malloc, gaps = {}, []
    for pid in pids:
        files = _code_files(pid)
        for file in files:
            if file.id not in with_malloc:
                with_malloc[file.id] = file if _has_malloc(file) else None
        if files and not any([with_malloc[file.id] or _is_loader(file.path) for file in files]):
            gaps.append(_NO_MALLOC % files[0].path)
    return [file for file in with_malloc.values() if file], gaps

def _watch_later_files(tool):
    """Returns a function that lists (path, is_static) for the code that has been loaded since."""
    files = maps.new("hash", max_entries = 4096, flags = _GROWS_AS_NEEDED)

    def note(file, is_static):
        inode = file.f_inode
        if (inode.i_sb.s_dev, inode.i_ino) not in files:
            found = struct(path = kernel.path(file), is_static = is_static)
            files[inode.i_sb.s_dev, inode.i_ino] = found

    # Only a static program starts in its own code, and not in a loader's.
    def on_exec(ctx):
        mm, regs = ctx.p.mm, as_struct(bpf.task_pt_regs(current.task), "pt_regs")
        start = regs.ip if hasattr(regs, "ip") else regs.pc
        note(mm.exe_file, start >= mm.start_code and start < mm.end_code)

    def on_mmap(call):
        if argument(call, 2) & _PROT_EXEC:
            file = file_of(current.task, cast(argument(call, 4), btf.s32))
            if file:
                note(file, False)

    tool.attach("rawtracepoint:sched_process_exec", on_exec)
    on_call_return(tool, ["mmap", "mmap2"], on_mmap)
    return lambda: sorted([(file.path, file.is_static) for file in files.values()])
