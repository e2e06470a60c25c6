"""Shows the sizes of block requests, as a histogram for each program and operation.

The sizes are those that the disk sees, after merging and splitting.
"""

load("@bpfsh/block.star", "on_block_done")
load("@bpfsh/tool.star", "setup")

tool = setup(disk = (str, "show only this disk, such as nvme0n1"))

sizes = maps.hist()

def on_done(io):
    if io.bytes:
        sizes[io.comm, io.op].add(io.bytes)

def report(tick):
    tool.histograms(tick, sizes, ["comm", "op"], "bytes")

on_block_done(tool, on_done, tool.options.disk)
tool.run(report)
