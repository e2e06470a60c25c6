"""Takes a user stack: at once, or once the table of a new file has arrived."""

LIVE_PROCESS = struct(read = read_user, find_code = find_code, undo_uretprobe = undo_uretprobe)

def conclude(walk, reason):
    """Marks a broken stack, and stores it. Returns its id, and 0 or why it is broken."""
    if reason:
        push(walk, BROKEN, reason)
    stack = store(walk.frames, walk.count)
    return stack, NO_ROOM if stack == NO_ROOM else reason

def user_stack(depth, is_return, at_return_instruction):
    """Is current.ustack. Returns an id, 0 or why the stack is broken, and the image's time.

    It keeps `depth` frames, or all if that is 0. At a return, the stack is the caller's.
    """
    if not has_program():
        return 0, 0, 0
    walk = bpf.buffer(WALK)
    start = walk.start
    copy_user_registers(start)
    note_uprobes(walk)
    if is_return and at_return_instruction:
        leave_function(walk)
    start.depth, start.has_returned = depth, is_return
    start.first_sp = current.task.mm.start_stack
    reason = unwind(walk, LIVE_PROCESS)
    ticket = 0
    if reason == POSTPONED:
        ticket, reason = postpone(start), TABLE_LATE
        find_python_program(walk)
    if walk.python.table.is_python:
        calls = bpf.buffer(PYTHON_CALLS)
        start.python.is_taken = take_python_calls(calls, start.python, walk.python)
        if ticket:
            save_python_calls(ticket, calls, start.python)
        else:
            reason = add_python_frames(walk, lambda i: calls.words[i], reason)
    if ticket:
        submit(ticket)
        return ticket, 0, image_time()
    stack, reason = conclude(walk, reason)
    return stack, reason, image_time()

def leave_function(walk):
    registers = walk.start.registers
    if ARM64:
        registers[PC] = add(registers[LINK], 0)
    elif walk.start.is_32_bit:
        registers[PC], registers[SP] = read_user(registers[SP]) & 0xffffffff, add(registers[SP], 4)
    else:
        registers[PC], registers[SP] = read_user(registers[SP]), add(registers[SP], 8)
    if registers[PC] == walk.uretprobe_trampoline and registers[PC]:
        registers[PC] = undo_uretprobe(add(registers[SP], 0))

RED_ZONE = 128
MOST_SAVED, SAVED_OF_UNKNOWN_STACK = 128 << 10, 16 << 10

def stack_top(start):
    sp = add(start.registers[SP], 0)
    for top in (add(start.first_sp, 0), add(thread_pointer(), 0)):
        if sp <= top and top - sp < MOST_SAVED:
            return top
    return add(sp, SAVED_OF_UNKNOWN_STACK)

def postpone(start):
    """Keeps the stack's memory in the kernel for `resume`. Returns a ticket for it, or 0."""
    start.pid, start.time = current.pid, nsecs()
    start.first_block = add(start.registers[SP], -RED_ZONE) // BLOCK_SIZE
    start.last_block = stack_top(start) // BLOCK_SIZE
    key = bpf.buffer(BLOCK_KEY)
    key.ticket = TICKET | bpf.get_prandom_u32() << 30 ^ bpf.get_prandom_u32()
    if not start.pid or bpf.map_update_elem(postponed, key, start, IF_ABSENT) != 0:
        return 0
    if not save_uretprobes(key.ticket):
        postponed.pop(key.ticket)
        return 0
    for number in range(add(start.first_block, 0), add(start.last_block, 1)):
        block = bpf.buffer(BLOCK)
        key.number = number
        if bpf.probe_read_user(block, BLOCK_SIZE, add(number * BLOCK_SIZE, 0)) == 0:
            if bpf.map_update_elem(saved_blocks, key, block, IF_ABSENT) != 0:
                break
    return key.ticket

def save_python_calls(ticket, calls, tally):
    key = bpf.buffer(BLOCK_KEY)
    key.ticket = ticket
    block = bpf.buffer(BLOCK)
    for i in range(tally.words):
        block.words[i % BLOCK_WORDS] = calls.words[i]
        if i % BLOCK_WORDS == BLOCK_WORDS - 1 or i == tally.words - 1:
            key.number = i // BLOCK_WORDS
            if bpf.map_update_elem(saved_blocks, key, block, IF_ABSENT) != 0:
                tally.is_taken = False
    postponed[ticket].python = tally

def submit(ticket):
    """Tells the script that all of a postponed stack has been saved."""
    key = bpf.buffer(BLOCK_KEY)
    key.ticket = ticket
    postponed[ticket].is_saved = True
    bpf.ringbuf_output(tickets, key, 8, 0)

def read_saved(address):
    address = add(address, 0)
    block = (request.value.ticket, address // BLOCK_SIZE)
    return saved_blocks[block].words[address % BLOCK_SIZE // 8] >> address % 8 * 8

def find_saved_code(walk, address):
    """Is find_code among the mappings that the script has supplied. It asks for any other."""
    for i in range(request.value.mappings):
        code = saved_mappings[i]
        if code.start <= address and address < code.end:
            walk.code = code
            return 0
    request.value.address = address
    return POSTPONED if address != request.value.no_code else NOT_CODE

SAVED_PROCESS = struct(
    read = read_saved,
    find_code = find_saved_code,
    undo_uretprobe = undo_saved_uretprobe,
)

def resume():
    """Is a program that the script runs, to walk a postponed stack."""
    walk = bpf.buffer(WALK)
    walk.start = postponed[request.value.ticket]
    walk.uretprobe_trampoline = saved_uretprobe_word(0)
    reason = unwind(walk, SAVED_PROCESS)
    if reason != POSTPONED:
        # What is missing may have been in the process, and not in the copy.
        if reason in (BAD_RETURN_ADDRESS, NOT_CODE):
            reason = TABLE_LATE
        if walk.python.table.is_python:
            reason = add_python_frames(walk, lambda i: read_saved(8 * i), reason)
        stack, reason = conclude(walk, reason)
        request.value.stack, request.value.reason = stack, reason

def identify_mapped_file():
    """Is a program that the script runs, to learn the identity of a file that it has mapped."""
    file = bpf.buffer(IDENTITY)
    found = find_vma(request.value.address)
    if found:
        identify(file, cast(found, pointer_to("vm_area_struct")).vm_file.f_inode)
    request.value.file = file
