"""Stores each distinct stack once, as a chain of pieces from the innermost out."""

GOLDEN_RATIO = 0x9e3779b97f4a7c15
WORD_MASK = (1 << 64) - 1
IF_ABSENT, EEXIST = 1, 17

# A race may skip a wakeup, so there are many before the map of pieces is full.
PIECES_FOR_A_WAKEUP = 2048

def words_of(piece):
    return [piece.callers] + [piece.frames[i] for i in range(PIECE_FRAMES)]

def id_of(piece):
    """Returns a hash that is neither a ticket nor the number of a reason."""
    mixed = 0
    for word in words_of(piece):
        for _ in range(2):
            mixed = ((mixed ^ word) * GOLDEN_RATIO) & WORD_MASK
            mixed ^= mixed >> 32
    return mixed >> 2 | STORED

def same(piece, other):
    differences = 0
    for mine, theirs in zip(words_of(piece), words_of(other)):
        differences |= mine ^ theirs
    return differences == 0

def store_piece(piece):
    """Returns the id of a piece, or 0 if there is no room or another piece has that id."""
    key = bpf.buffer(btf.array(btf.u64, 1))
    key[0] = id_of(piece)
    if key[0] not in pieces:
        status = bpf.map_update_elem(pieces, key, piece, IF_ABSENT)
        if status == 0:
            pieces_added.value += 1
            if pieces_added.value % PIECES_FOR_A_WAKEUP == 0:
                bpf.ringbuf_output(wakeups, key, 8, 0)
            return key[0]
        if status != -EEXIST:
            return 0
    known = pieces[key[0]]

    # It reads as zeros if the script has taken it away this moment.
    return key[0] if same(piece, known) or not known.frames[0] else 0

def store(frames, count):
    """Returns the id of some frames. Outer pieces come first, so that stacks share them."""
    stack = 0
    for done in range(0, count, PIECE_FRAMES):
        piece = bpf.buffer(PIECE)
        piece.callers = stack
        left = (count - done) & 0xffff
        for i in range(PIECE_FRAMES):
            if i >= left:
                break
            piece.frames[i] = frames[(left - 1 - i) & 0xffff]
        stack = store_piece(piece)
        if not stack:
            return NO_ROOM
    return stack

def kernel_stack(frames, depth):
    """Is current.kstack, given frames that end in a zero. Returns an id, and 0 or a reason."""
    count = 0
    for half in (64, 32, 16, 8, 4, 2, 1):
        count |= cast(frames[(count | half) - 1], btf.s64) >> 63 & half  # kernel code is negative
    stack = store(frames, min(count, depth))
    return stack, NO_ROOM if stack == NO_ROOM else 0
