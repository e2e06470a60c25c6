"""Walks the kernel's lists, red-black trees and xarrays, in a probe or in the script.

Each function calls `visit` with every entry, and returns how many there were. More than `limit`
is an error. No lock is taken, so a walk can go astray in a structure that is changing.
"""

_LIMIT = 100000
_TOO_MANY = "a walk found more entries than its limit="
_BROKEN = "a walk found a broken link"

# A red-black tree is at most twice as deep as a perfect one.
_DEEPEST_TREE = 128

# No more slots of an xarray lie between two entries, and no loop of a probe has more steps.
_MOST_SLOTS_BETWEEN, _MOST_STEPS = 2048, 1 << 23

def each_in_list(head, type, member, visit, limit = _LIMIT):
    """Calls `visit(entry)` for each `type` whose `member` is on a `struct list_head`."""
    end, node = address_of(head), head.next
    for count in range(limit):
        if address_of(node) == end:
            return count
        assert.true(node, _BROKEN)
        visit(container_of(node, type, member))
        node = node.next
    assert.true(address_of(node) == end, _TOO_MANY)
    return limit

def each_in_hlist(head, type, member, visit, limit = _LIMIT):
    """Calls `visit(entry)` for each `type` whose `member` is on a `struct hlist_head`."""
    node = head.first
    for count in range(limit):
        if not node:
            return count
        visit(container_of(node, type, member))
        node = node.next
    assert.true(not node, _TOO_MANY)
    return limit

def each_in_rbtree(root, type, member, visit, limit = _LIMIT):
    """Calls `visit(entry)`, in order, for each `type` whose `member` is in a red-black tree.

    `root` is a `struct rb_root` or a `struct rb_root_cached`.
    """
    node = _leftmost(root.rb_root.rb_node if hasattr(root, "rb_root") else root.rb_node)
    for count in range(limit):
        if not node:
            return count
        visit(container_of(node, type, member))
        node = _leftmost(node.rb_right) if node.rb_right else _next_above(node)
    assert.true(not node, _TOO_MANY)
    return limit

def _leftmost(node):
    for _ in range(_DEEPEST_TREE):
        if not node or not node.rb_left:
            return node
        node = node.rb_left
    assert.true(False, _BROKEN)
    return node

def _next_above(node):
    """The nearest ancestor that has the node on its left, or a null pointer."""
    for _ in range(_DEEPEST_TREE):
        parent = cast(node.__rb_parent_color >> 2 << 2, btf.pointer(btf.kernel["struct rb_node"]))
        if not parent or parent.rb_right != node:
            return parent
        node = parent
    assert.true(False, _BROKEN)
    return node

def each_in_xarray(array, type, visit, limit = _LIMIT):
    """Calls `visit(index, entry)`, in order, for each pointer to a `type` in a `struct xarray`.

    Ints that it holds in place of pointers, such as the page cache's shadows, are passed over.
    With None for `type` they are not, and every entry is given as the word that is stored.
    """
    head = address_of(array.xa_head)
    if not _is_node(head):
        if not _is_wanted(head, type):
            return 0
        assert.true(limit > 0, _TOO_MANY)
        visit(0, _typed(head, type))
        return 1

    # `prefix` is the digits of the index that lead to the node.
    node, prefix, slot, count = _as_node(head), 0, 0, 0
    width = len(node.slots)
    for _ in range(min((limit + 1) * _MOST_SLOTS_BETWEEN, _MOST_STEPS)):
        if slot >= width:
            if not node.parent:
                return count
            node, prefix, slot = node.parent, prefix // width, prefix % width + 1
            continue
        entry, digits = address_of(node.slots[slot]), cast(prefix * width + slot, btf.u64)
        if node.shift and _is_node(entry):
            node, prefix, slot = _as_node(entry), digits, 0
            continue
        if _is_wanted(entry, type):
            assert.true(count < limit, _TOO_MANY)
            visit(digits << node.shift, _typed(entry, type))
            count += 1
        slot += 1
    assert.true(False, _TOO_MANY)
    return count

def _is_node(entry):
    return entry & 3 == 2 and entry > 4096

def _as_node(entry):
    return cast(entry >> 2 << 2, btf.pointer(btf.kernel["struct xa_node"]))

def _is_wanted(entry, type):
    if entry == 0 or entry & 3 == 2 and entry <= 4096:  # empty, or a mark of the xarray's own
        return False
    return type == None or entry & 1 == 0

def _typed(entry, type):
    return entry if type == None else cast(entry, btf.pointer(type))
