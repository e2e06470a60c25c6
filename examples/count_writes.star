"""Counts the writes of dd on each CPU, with a probe assembled by hand."""

options = flags(
    writes = (1000, "writes for dd to make on the first CPU; the second gets twice as many, " +
                    "and so on"),
)

hook = "kprobe:vfs_write"
if not kernel.has(hook):
    hook = "tracepoint:syscalls:sys_enter_write"

counts = maps.percpu_array(value = btf.u64, max_entries = 1)

count = [
    asm.stx(R10, -4, 0, size = 4),  # the key, on the stack
    asm.map(R1, counts),
    asm.mov(R2, R10),
    asm.add(R2, -4),
    asm.call("map_lookup_elem"),
    asm.jeq(R0, 0, "out"),
    asm.mov(R1, 1),
    asm.atomic("add", R0, 0, R1),
    asm.label("out"),
    asm.mov(R0, 1),
    asm.exit(),
]

def write_on(cpu, writes):
    """Runs dd on one CPU, with the probe attached to it."""
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=%d" % writes, "status=none"]
    child = spawn(command, cpu = cpu)
    link = attach(hook, count, pid = child.pid)
    child.wait()
    link.detach()

made = {}
for i, cpu in enumerate(kernel.cpus[:4]):
    made[cpu] = options.writes * (i + 1)
    write_on(cpu, made[cpu])

rows = [{"cpu": cpu, "made": writes, "counted": counts[0][cpu]} for cpu, writes in made.items()]
print(hook, "on Linux", kernel.release)
print(table(rows))
assert.eq(counts.totals(), {0: sum(made.values())})
