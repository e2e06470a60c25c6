"""Lists the programs in the kernel.

With --id, it shows one and its maps. With --seconds too, it times that one.
"""

options = flags(id = 0, seconds = 0.0)

if not options.id:
    print(table(kernel.programs(), ["id", "type", "name", "size", "maps"]))
    exit()

prog = kernel.program(options.id)
print(prog.disassemble())

for summary in kernel.programs():
    if summary.id == prog.id:
        for id in summary.maps:
            print(maps.open(id))  # by the map's own BTF

if options.seconds:
    stats = prog.stats(options.seconds)
    print("%d runs in %d ns" % (stats.runs, stats.ns))
