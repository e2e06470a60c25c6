"""An LRU map counts the keys that the kernel evicts."""

load("probe_helpers.star", "load_probe")

KINDS = [maps.lru_hash, maps.lru_percpu_hash]

def writers(m):
    """Returns probes that set, add to and remove the arg1 keys from arg0 on."""

    def put(ctx):
        for i in range(ctx.arg1):
            m[ctx.arg0 + i] = 1

    def add(ctx):
        for i in range(ctx.arg1):
            m[ctx.arg0 + i] += 1

    def pop(ctx):
        for i in range(ctx.arg1):
            m.pop(ctx.arg0 + i)

    return [load_probe(probe) for probe in (put, add, pop)]

def test_every_key_of_a_probe_is_there_or_evicted():
    for make in KINDS:
        m = make(max_entries = 512)
        assert.eq(m.evicted, 0)
        put, add, _ = writers(m)
        for turn, cpu in enumerate(kernel.cpus[:4]):
            put.run([4000 * turn, 2000], cpu = cpu)
            add.run([4000 * turn + 2000, 2000], cpu = cpu)
        assert.eq(len(m) + m.evicted, 4000 * len(kernel.cpus[:4]))
        assert.eq((put.errors, add.errors), ({}, {}))

def test_overwriting_and_removing_are_not_evictions():
    for make in KINDS:
        m = make(max_entries = 256 * len(kernel.possible_cpus))
        put, add, pop = writers(m)
        for probe, first, count in [(put, 0, 40), (put, 20, 40), (add, 50, 20), (pop, 60, 30)]:
            probe.run([first, count])
        m.update({key: 2 for key in range(50, 80)})
        for key in range(70, 90):
            m.pop(key, None)
        assert.eq((len(m), m.evicted), (70, 0))
        m.clear()
        assert.eq((len(m), m.evicted), (0, 0))

def test_the_scripts_own_writes_count_and_clear_keeps_the_count():
    for make in KINDS:
        m = make(max_entries = 256)
        m.update({key: 1 for key in range(1000)})
        evicted = 1000 - len(m)
        m.clear()
        m[0] = 1
        assert.eq(m.evicted, evicted)

def test_cpus_that_race_evict_nothing():
    m = maps.lru_hash(max_entries = 1024 * len(kernel.possible_cpus))
    turns = maps.counter()

    def churn(ctx):
        m[0] = 1
        m[1] += 1
        m.pop(0)
        m.pop(1)
        turns.add()

    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=2000", "status=none"]
    children = [spawn(command, cpu = cpu) for cpu in kernel.cpus[:2]]
    for child in children:
        attach("tracepoint:syscalls:sys_enter_write", churn, pid = child.pid)
    for child in children:
        child.start()
    while_running = [m.evicted for _ in range(50)]
    for child in children:
        child.wait()
    assert.eq((turns.total(), max(while_running), m.evicted), (2000 * len(children), 0, 0))

def test_evictions_are_unknown_once_other_code_may_write():
    in_assembly, by_helper, reopened = [maps.lru_hash(btf.u64, btf.u64) for _ in range(3)]
    load_probe([asm.map(R1, in_assembly), asm.mov(R0, 0), asm.exit()])
    load_probe(lambda ctx: bpf.map_delete_elem(by_helper, bpf.buffer(btf.u64)))
    again = maps.open(reopened.id)
    assert.eq([m.evicted for m in (in_assembly, by_helper, reopened, again)], [None] * 4)

def test_other_kinds_evict_nothing():
    assert.eq(maps.hash().evicted, 0)
