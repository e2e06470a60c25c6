"""Walks a user stack by the tables of package cfi."""

def search_table(table, offset):
    """Returns the number of the rule at an offset in a file, from a B-tree of its rows."""
    index, number = 0, 0
    for level in range(table.height):
        node = nodes[table.file, level, index]
        slot = 0
        for half in HALVES:
            # All ones if the row starts by the offset. A branch would cost the verifier more.
            reached = (node.offsets[slot | half] - offset - 1) >> 63
            slot |= reached & half
        index = (index * NODE_ROWS + slot) & 0xffffffff
        number = node.rules[slot]
    return number

HALVES = [NODE_ROWS >> n for n in range(1, 32) if NODE_ROWS >> n]

def rule_number(code, address):
    """Is search_table behind a cache, whose words have a file, an offset and a rule."""
    offset = (address - code.base) & 0xffffffff
    place = code.table.file << 32 | offset
    slot = (place * GOLDEN_RATIO >> 32) & (CACHED_RULES - 1)
    cached = rule_cache[slot].word
    if cached >> 16 == place:
        return cached & 0xffff
    number = search_table(code.table, offset)
    if number:
        rule_cache[slot].word = place << 16 | number
    return number

def guess_rule(walk, process):
    """Picks a rule for code that has no unwind information, such as a JIT compiler's."""
    if add(walk.registers[SP], 16 - add(walk.start.first_sp, 0)) <= 32:
        return OUTERMOST_RULE  # the entry of a dynamic linker, or of a program with musl
    code = process.read(walk.registers[PC])
    if walk.start.is_32_bit:
        return FRAME_POINTER_32_RULE
    if is_signal_return(code):
        return SIGNAL_RULE
    if walk.interrupted and is_outside_frame(code):
        return ENTRY_RULE
    return FRAME_POINTER_RULE

def register(walk, number):
    """Returns a register of the present frame, or 0 if a callee may have changed it."""
    if walk.interrupted or number in (SP, FP, SPARE):
        return walk.registers[min(number, PC)]
    return 0

def recover(walk, process, place, cfa, unchanged):
    """Returns the value that a register had in the caller, or 0."""
    if place.where == UNCHANGED:
        return unchanged
    if place.where == IN_REGISTER:
        return register(walk, place.offset & 0xff)
    if place.where == LOST:
        return 0
    word = process.read(add(cfa if place.where == AT_CFA else walk.registers[FP], place.offset))
    return word & 0xffffffff if walk.start.is_32_bit else word

def frame_address(walk, process, rule):
    """Returns the CFA, which is the caller's stack pointer."""
    if ARM64 and walk.sp_unknown and rule.base == SP:
        return add(walk.registers[FP], -rule.fp.offset)
    cfa = add(register(walk, rule.base), rule.offset)
    return add(process.read(cfa), rule.extra) if rule.indirect else cfa

def cgo_frame_pointer(walk, process):
    """Returns the frame pointer that Go's asmcgocall had on the goroutine's stack."""
    goroutine = process.read(walk.registers[SP])
    depth = add(process.read(add(walk.registers[SP], 8)), 0)
    if not goroutine:  # it stayed on one stack, and saved its stack pointer
        return add(depth, -8)
    return add(process.read(add(goroutine, GO_STACK_TOP)), -depth - 8)

def return_from_call(walk, process, rule):
    if ARM64 and rule.kind == CGO_CALL and not walk.interrupted:
        walk.registers[FP] = cgo_frame_pointer(walk, process)
    cfa = frame_address(walk, process, rule)
    pc = add(recover(walk, process, rule.pc, cfa, 0), 0)
    fp = recover(walk, process, rule.fp, cfa, walk.registers[FP])
    spare = recover(walk, process, rule.spare, cfa, walk.registers[SPARE])
    if pc and pc == walk.uretprobe_trampoline:
        pc = process.undo_uretprobe(cfa)
    walk.registers[PC], walk.registers[SP] = pc, cfa
    walk.registers[FP], walk.registers[SPARE] = fp, spare
    walk.interrupted = rule.kind == INJECTED
    if ARM64:
        # A frame record may lie anywhere in its frame.
        walk.sp_unknown = rule.kind in (GUESS, SCHEDULER) and rule.base == FP
        if rule.kind == INJECTED:  # Go's runtime has pushed the link register
            walk.registers[LINK], walk.registers[SP] = process.read(cfa), add(cfa, 16)

def return_from_signal(walk, process):
    frame = walk.registers[SP]
    for number, offset in enumerate(SIGNAL_OFFSETS):
        walk.registers[number] = process.read(add(frame, offset))
    walk.interrupted, walk.sp_unknown = True, False

def is_outermost(walk, rule):
    return (
        rule.kind == OUTERMOST or
        rule.kind == SCHEDULER and walk.registers[FP] == 0 or
        rule.kind == CLONE and walk.registers[0] == 0 or
        walk.registers[SP] == walk.start.first_sp
    )

def is_return_address(walk, process, rule):
    """Checks a guess. Code made at run time may be returned to without a call."""
    if rule.kind == SIGNAL or not walk.code.table.file:
        return True
    before = process.read(add(walk.registers[PC], -8))
    return not before or is_call(before)

def lacks_frame_record(walk, rule):
    """Tells whether the next step needs a frame record that the present frame cannot have."""
    if ARM64 and walk.sp_unknown and rule.base == SP and rule.fp.where != AT_CFA:
        return True
    return rule.kind == GUESS and rule.base == FP and walk.registers[FP] < walk.registers[SP]

def push(walk, kind, payload):
    walk.frames[walk.count] = kind << KIND_SHIFT | payload
    walk.count += 1

def unwind(walk, process):
    """Fills walk.frames, from the registers in walk.start. Returns 0, or why it stopped short."""
    walk.registers = walk.start.registers
    walk.interrupted = not walk.start.has_returned
    for _ in range(MOST_FRAMES):
        pc = add(walk.registers[PC], 0)
        doubt = NO_INFORMATION if walk.guessed else BAD_RETURN_ADDRESS

        # A call may be the last instruction of its function.
        site = pc if walk.interrupted else add(pc, -1)
        if site < walk.code.start or site >= walk.code.end:
            problem = process.find_code(walk, site)
            if problem and not walk.count:
                push(walk, INTERRUPTED, pc)
                return problem
            if problem:
                return doubt if problem == NOT_CODE else problem
            if walk.code.table.is_python:
                walk.python = walk.code

        rule = rules[rule_number(walk.code, site) or guess_rule(walk, process)]
        if walk.guessed and not is_return_address(walk, process, rule):
            return doubt
        exact = walk.interrupted or rule.kind == SIGNAL
        walk.stack_pointers[walk.count] = add(walk.registers[SP], 0)
        push(walk, INTERRUPTED if exact else RETURN, walk.code.table.file << FILE_SHIFT | pc)
        if walk.count == walk.start.depth or is_outermost(walk, rule):
            return 0

        walk.guessed = rule.kind == GUESS
        if rule.kind == UNSUPPORTED:
            return UNSUPPORTED_INFORMATION
        if lacks_frame_record(walk, rule):
            return NO_INFORMATION
        if rule.kind == SIGNAL:
            return_from_signal(walk, process)
        else:
            return_from_call(walk, process, rule)
    return TOO_DEEP
