"""Adds a per-CPU run counter to each function of an object, and measures its cost."""

options = flags(measure = True)

folder = argv[0].removesuffix("count_functions.star")
live = elf.open(folder + "writes.bpf.o").create()
live.maps["watched_fds"].fill("all", True)
original = live.programs["on_write"]
runs = maps.percpu_array(value = btf.u64, max_entries = len(original.funcs), name = "runs")

count_run = asm.func("count_run", params = {"slot": btf.u32}, body = [
    asm.stx(R10, -4, R1, size = 4),
    asm.map(R1, runs),
    asm.mov(R2, R10),
    asm.add(R2, -4),
    asm.call("map_lookup_elem"),
    asm.jeq(R0, 0, "out"),
    asm.mov(R1, 1),
    asm.atomic("add", R0, 0, R1),
    asm.label("out"),
    asm.mov(R0, 0),
    asm.exit(),
])

def count_entry(slot, arguments):
    """A call clobbers the arguments. At a function's start, R6 to R9 are free to hold them."""
    if arguments > 4:
        fail("only four arguments fit in R6 to R9")
    pairs = zip([R1, R2, R3, R4], [R6, R7, R8, R9])[:arguments]
    return [
        [asm.mov(saved, argument) for argument, saved in pairs],
        asm.mov(R1, slot),
        asm.call(count_run),
        [asm.mov(argument, saved) for argument, saved in pairs],
    ]

code, names = [], []
for ins in original.instructions:
    code.append(ins)
    if ins.func:
        code.append(count_entry(len(names), len(ins.func.params)))
        names.append(ins.func.name)
counted = program(code, original)

child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=1000", "status=none"])
link = attach(counted, pid = child.pid)
child.wait()
link.detach()
rows = [(names[slot], total) for slot, total in runs.totals().items()]
print(table(rows, ["function", "runs"]))

if options.measure:
    workload = bench.syscall("write")
    print(bench.compare(workload, {
        "original": lambda: attach(original, pid = workload.pid),
        "counted": lambda: attach(counted, pid = workload.pid),
    }))
