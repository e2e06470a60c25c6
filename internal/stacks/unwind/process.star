"""Reads the current process: its memory, its mappings and its uprobes."""

def pointer_to(name):
    return btf.pointer(btf.kernel["struct " + name])

def read_user(address):
    """Returns a word of the process's memory, or 0."""
    word = bpf.buffer(btf.array(btf.u64, 1))
    bpf.probe_read_user(word, 8, address)
    return word[0]

def thread_pointer():
    """Returns an address just above the stack of a thread that the C library made, or 0."""
    if ARM64:
        return current.task.thread.uw.tp_value
    pointer = current.task.thread.fsbase
    return pointer if read_user(pointer) == pointer else 0  # Go's does not point to itself

def maple_child(node_address, layout, address):
    """Returns the slot that covers an address, in one node of a maple tree."""
    node = bpf.buffer(layout)
    bpf.probe_read_kernel(node, layout.size, node_address)
    for i in range(len(node.pivot)):
        if address <= node.pivot[i] or i > 0 and node.pivot[i] == 0:
            return cast(node.slot[i], btf.u64)
    return cast(node.slot[len(node.pivot)], btf.u64)

# The low byte of a pointer to a node has the node's type, from enum maple_type.
MAPLE_LEAF, MAPLE_WITH_GAPS = 1, 3

# More turns than are ever taken, and too many for the compiler to unroll.
MANY = 100

def find_vma(address):
    """Returns the kernel's record of the mapping at an address, or 0.

    bpf.find_vma works only once in an interrupt, so this reads the tree itself. It takes no lock,
    and so checks what it finds.
    """
    mm = current.task.mm
    entry = cast(mm.mm_mt.ma_root, btf.u64)
    for _ in range(MANY):
        kind, node = entry >> 3 & 0xf, entry >> 8 << 8
        if kind == MAPLE_WITH_GAPS:
            entry = maple_child(node, btf.kernel["struct maple_arange_64"], address)
        else:
            entry = maple_child(node, btf.kernel["struct maple_range_64"], address)
        if kind == MAPLE_LEAF or entry == 0:
            break
    vma = cast(entry, pointer_to("vm_area_struct"))
    if entry >> 63 and vma.vm_mm == mm and vma.vm_start <= address and address < vma.vm_end:
        return entry
    return 0

def identify(file, inode):
    """Fills in what tells one version of one file from all others."""
    file.device = inode.i_sb.s_dev
    file.inode = inode.i_ino
    file.generation = inode.i_generation
    file.size = cast(inode.i_size, btf.u64)
    if hasattr(inode, "i_mtime_sec"):
        seconds, nanoseconds = inode.i_mtime_sec, inode.i_mtime_nsec
    else:
        modified = inode.i_mtime if hasattr(inode, "i_mtime") else inode["__i_mtime"]
        seconds, nanoseconds = modified.tv_sec, modified.tv_nsec
    file.modified = cast(seconds * 1000000000 + nanoseconds, btf.u64)

def file_start(vma):
    """Returns the address at which a mapping's file would start."""
    return add(vma.vm_start, -add(vma.vm_pgoff * PAGE_SIZE, 0))

VM_EXEC = 4

def find_code(walk, address):
    """Sets walk.code to the mapping at an address. Returns 0, or why it could not."""
    found = find_vma(address)
    vma = cast(found, pointer_to("vm_area_struct"))
    if not found or not vma.vm_flags & VM_EXEC:
        return NOT_CODE
    start, file = vma.vm_start, vma.vm_file
    walk.code = struct(start = start, end = vma.vm_end, base = start, table = NO_TABLE)
    if file:
        walk.code.base = file_start(vma)
        identify(walk.start.missing, file.f_inode)
        if walk.start.missing not in files:
            return POSTPONED
        walk.code.table = files[walk.start.missing]
    elif start == cast(current.task.mm.context.vdso, btf.u64) and not walk.start.is_32_bit:
        walk.code.table = vdso.value
    return 0

NO_TABLE = struct(file = 0, height = 0)

def undo_uretprobe(cfa):
    """Returns the return address that a pending uretprobe of the kernel's has replaced, or 0."""
    if not hasattr(current.task, "utask"):
        return 0
    instance = current.task.utask.return_instances
    for _ in range(MANY):
        if not instance:
            break
        if cfa_of(instance) == cfa:
            return add(instance.orig_ret_vaddr, 0)
        instance = instance.next
    return 0

def cfa_of(instance):
    return add(instance.stack, 0 if ARM64 else 8)

# A postponed stack keeps its pending uretprobes as a block, with a number that no memory has.
# That has the trampoline's address, and then pairs of a CFA and a return address.
SAVED_URETPROBES = BLOCK_SIZE // 16 - 1

def save_uretprobes(ticket):
    """Returns False if there is no room."""
    if not hasattr(current.task, "utask"):
        return True
    if not current.task.utask or not current.task.utask.return_instances:
        return True
    key, block = bpf.buffer(BLOCK_KEY), bpf.buffer(BLOCK)
    key.ticket, key.number = ticket, URETPROBES_BLOCK
    block.words[0] = current.task.mm.uprobes_state.xol_area.vaddr
    instance = current.task.utask.return_instances
    for i in range(MANY):
        if not instance or i >= SAVED_URETPROBES:
            break
        block.words[2 * i + 1] = cfa_of(instance)
        block.words[2 * i + 2] = add(instance.orig_ret_vaddr, 0)
        instance = instance.next
    return bpf.map_update_elem(saved_blocks, key, block, IF_ABSENT) == 0

def saved_uretprobe_word(i):
    return saved_blocks[request.value.ticket, URETPROBES_BLOCK].words[i]

def undo_saved_uretprobe(cfa):
    for i in range(MANY):
        if i < SAVED_URETPROBES and saved_uretprobe_word(2 * i + 1) == cfa:
            return saved_uretprobe_word(2 * i + 2)
    return 0

def note_uprobes(walk):
    """Notes where pending uretprobes lead, and undoes a uprobe's step in a copy of the code."""
    if not hasattr(current.task, "utask") or not current.task.utask:
        return
    state = current.task.utask
    if state.return_instances:
        walk.uretprobe_trampoline = current.task.mm.uprobes_state.xol_area.vaddr
    if state.active_uprobe:
        stepped = add(walk.start.registers[PC], -add(state.xol_vaddr, 0))
        if stepped < LONGEST_INSTRUCTION:
            walk.start.registers[PC] = add(state.vaddr, stepped)

LONGEST_INSTRUCTION = 16

WORKER_FLAGS = 0x200000 | 0x4000 | 0x10  # PF_KTHREAD, PF_USER_WORKER, PF_IO_WORKER

def has_program():
    """Is false for a kernel thread, at the end of an exit, and in the middle of an exec."""
    task = current.task
    return not task.flags & WORKER_FLAGS and bool(task.mm) and task.mm.end_code != 0

def image_time():
    """Returns a time at which this process ran its present program, the same for all its stacks.

    It tells the program from others that have had the same pid.
    """
    task = current.task
    image = (cast(task.tgid, btf.u32), task.group_leader.start_time, task.self_exec_id)
    known = image_times[image]
    if known:
        return known
    key, now = bpf.buffer(btf.array(btf.u64, 3)), bpf.buffer(btf.array(btf.u64, 1))
    for i, word in enumerate(image):
        key[i] = word
    now[0] = nsecs()
    bpf.map_update_elem(image_times, key, now, IF_ABSENT)
    return image_times.get(image, now[0])  # another thread may have come first
