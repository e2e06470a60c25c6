"""Puts CPython's frames among the native ones.

Each call of the interpreter from C runs some Python frames, and keeps a record on the C stack.
The address of that record, their anchor, tells which native frame they belong to.
"""

def member(record, offset):
    return read_user(add(record, offset))

def find_python_program(walk):
    """Looks for an interpreter in the program itself, for a walk that stopped before it met one."""
    vma = cast(find_vma(current.task.mm.start_code), pointer_to("vm_area_struct"))
    if vma and not walk.python.table.is_python:
        file = bpf.buffer(IDENTITY)
        identify(file, vma.vm_file.f_inode)
        walk.python.base, walk.python.table = file_start(vma), files[file]

MOST_THREADS, MOST_PYTHON_FRAMES = 1 << 13, 1 << 14

def innermost_frame(python, thread):
    frame = member(thread, python.thread_frame)
    return frame if python.minor >= 13 else member(frame, python.cframe_frame)

def find_thread_state(python, base):
    """Returns the state in which this thread runs Python code, in any interpreter, or 0."""
    own = current.task.thread.uw.tp_value if ARM64 else current.task.thread.fsbase
    interpreter = member(add(base, python.runtime), python.first_interpreter)
    thread = member(interpreter, python.first_thread)
    for _ in range(MOST_THREADS):
        if not interpreter:
            break
        if not thread:
            interpreter = member(interpreter, python.next_interpreter)
            thread = member(interpreter, python.first_thread)
            continue

        # On arm64 a pthread_t lies a little below the thread pointer.
        is_own = (own - member(thread, python.thread_id)) & WORD_MASK < 4096
        if is_own and innermost_frame(python, thread):
            return thread
        thread = member(thread, python.next_thread)
    return 0

STRING_LENGTH, STRING_STATE, IS_COMPACT, IS_ASCII = 16, 32, 0x20, 0x40

def copy_text(into, python, string):
    """Copies a string, or its end if it is long."""
    state = member(string, STRING_STATE)
    if state & IS_COMPACT:
        into.width = state >> 2 & 7
        into.size = (member(string, STRING_LENGTH) * into.width) & 0xffffffff
        header = python.ascii_text if state & IS_ASCII else python.other_text
        kept = min(into.size, TEXT_SIZE)
        bpf.probe_read_user(into.words, kept, add(string, header + into.size - kept))

def store_function(python, code, line):
    """Returns the id of a function. It comes from the names, as Python soon reuses an address."""
    function = bpf.buffer(PYTHON_FUNCTION)
    function.line = line
    copy_text(function.name, python, member(code, python.code_name))
    copy_text(function.file, python, member(code, python.code_file))
    mixed = cast(line, btf.u64)
    for text in (function.name, function.file):
        for word in [text.size << 3 | text.width] + [text.words[i] for i in range(TEXT_SIZE // 8)]:
            mixed = ((mixed ^ word) * GOLDEN_RATIO) & WORD_MASK
            mixed ^= mixed >> 32
    key = bpf.buffer(btf.array(btf.u64, 1))
    key[0] = mixed >> 2 | 1
    if key[0] not in python_names:
        bpf.map_update_elem(python_names, key, function, IF_ABSENT)
    return key[0]

def append_call(calls, tally, word):
    calls.words[tally.words] = word
    tally.words += 1

OBJECT_TYPE, OWNED_BY_C_STACK = 8, 3

def take_python_calls(calls, tally, mapping):
    """Lists this thread's Python frames, innermost first, with an anchor after each run of them.

    Returns False if it came while the interpreter was linking a frame, or found no anchor.
    """
    python = interpreters[mapping.table.file]
    thread = find_thread_state(python, mapping.base)
    cframe, frame = member(thread, python.thread_frame), innermost_frame(python, thread)
    last_code, last_id, anchored = 0, 0, True
    for _ in range(MOST_PYTHON_FRAMES):
        if not frame or anchored and tally.words >= MOST_FRAMES:
            return anchored
        entry = member(frame, python.frame_entry) & 0xff
        if python.minor >= 12 and entry == OWNED_BY_C_STACK:
            append_call(calls, tally, add(frame, 0))
            anchored = True
        else:
            code = member(frame, python.frame_code)
            if code != last_code or not code:
                if member(code, OBJECT_TYPE) != add(mapping.base, python.code_type):
                    return False

                # The interpreter's own glue code has no line.
                line = member(code, python.code_line) & 0xffffffff
                last_code, last_id = code, store_function(python, code, line) if line else 0
            if last_id and tally.words < MOST_FRAMES:
                append_call(calls, tally, INTERPRETED << KIND_SHIFT | last_id)
                tally.frames += 1
            anchored = python.minor == 11 and entry != 0
            if anchored:
                append_call(calls, tally, add(cframe, 0))
                cframe = member(cframe, python.outer_cframe)
        frame = member(frame, python.outer_frame)

    return False

# An anchor further than this above a frame is on another stack.
LARGEST_FRAME = 8 << 20

def add_python_frames(walk, read_call, reason):
    """Merges in place, from the outermost frame in. Returns 0, or why the stack is broken."""
    limit, tally = walk.start.depth or MOST_FRAMES, walk.start.python
    if not tally.is_taken:
        if walk.count < limit:
            push(walk, INTERPRETED, 0)
        return reason
    natives, words, anchor = walk.count, tally.words, 0
    total = natives + tally.frames
    place = total
    for _ in range(walk.count + tally.words):
        frame = read_call((words - 1) & 0xffff) if words else 0
        if words and frame >> KIND_SHIFT != INTERPRETED:
            anchor, words = frame, (words - 1) & 0xffff
            continue
        native = (natives - 1) & 0xffff
        if words and (native == 0 or add(anchor, -walk.stack_pointers[native]) < LARGEST_FRAME):
            words = (words - 1) & 0xffff
        else:
            frame, natives = walk.frames[native], native
        place = (place - 1) & 0xffff
        if place < limit:
            walk.frames[place] = frame
    walk.count = min(total, limit)
    if total > limit:
        return 0 if walk.start.depth else TOO_DEEP
    return reason
