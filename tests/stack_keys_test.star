"""One kernel stack is one key, whichever probe took it."""

load("workload.star", "writer")

EXIT_HOOKS = [
    "rawtracepoint:sched_process_exit",
    "rawtracepoint:sched_process_exit",
    "tp_btf:sched_process_exit",
    "tracepoint:sched:sched_process_exit",
]

def on_one_exit(probe):
    """Runs the probe at each of EXIT_HOOKS, as one child ends."""
    child = writer(1)
    links = [attach(hook, probe, pid = child.pid) for hook in EXIT_HOOKS]
    child.wait()
    assert.eq([link.errors for link in links], [{}] * len(links))

def test_a_stack_is_one_key_in_every_kind_of_map():
    plain, recent, per_cpu = maps.hash(), maps.lru_hash(), maps.percpu_hash(max_entries = 8)
    by_tuple, by_struct = maps.hash(max_entries = 8), maps.hash(max_entries = 8)
    counts, events = maps.counter(max_entries = 1), maps.stream()

    def note(ctx):
        plain[current.kstack] += 1
        recent[current.kstack] += 1
        per_cpu[current.kstack] += 1
        by_tuple[7, current.kstack] += 1
        by_struct[struct(stack = current.kstack, number = 7)] += 1
        counts[current.kstack] += 1
        events.emit(stack = current.kstack)

    on_one_exit(note)
    stacks = [event.stack for event in events.read()]
    stack, runs = stacks[0], len(EXIT_HOOKS)
    assert.eq(stack.symbols[:2], ["do_exit", "do_group_exit"])
    assert.eq(stacks, [stack] * runs)
    for each in [plain, recent, by_tuple, by_struct, counts]:
        assert.eq(each.values(), [runs])
    assert.eq([plain[stack], by_tuple[7, stack], counts[stack], sum(per_cpu[stack])], [runs] * 4)

def test_a_probe_finds_the_stack_that_another_took_in_a_loop():
    last, matches, turns = maps.hash(), maps.counter(), maps.var(1)

    def compare(ctx):
        if 0 in last:
            matches.add(int(last[0] == current.kstack))

    def note(ctx):
        for _ in range(turns.value):
            for _ in range(turns.value):
                last[0] = current.kstack

    child = writer(1)
    attach("rawtracepoint:sched_process_exit", note, pid = child.pid)
    attach("rawtracepoint:sched_process_exit", compare, pid = child.pid)
    child.wait()
    assert.eq(matches.total(), 1)

def test_stacks_with_their_frames_inside_still_read():
    """The first release stored them so, and its pinned maps may still be there."""
    check_old_format("bpfsh_kstack", header = [123456])
    check_old_format("bpfsh_ustack", header = [123456, 0])

def check_old_format(typedef, header):
    words = btf.array(btf.u64, len(header) + 127)
    stacks = maps.hash(key = btf.typedef(typedef, words), value = btf.u64)
    stored = maps.array(value = words)
    stored[0] = header + [0x1000, 0x2000] + [0] * 125

    def copy(ctx):
        key = bpf.map_lookup_elem(stored, bpf.buffer(btf.u32))
        if key:
            bpf.map_update_elem(stacks, key, key, 0)

    program(copy, "rawtracepoint").run()
    stack = stacks.keys()[0]
    assert.eq((stack.addresses, stacks[stack]), ([0x1000, 0x2000], 123456))
