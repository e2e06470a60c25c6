"""Shows how long block devices take, as a histogram for each disk and operation."""

load("@bpfsh/block.star", "on_block_done")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(
    disk = (str, "show only this disk, such as nvme0n1"),
    queued = (False, "include the wait in the kernel's queues"),
)

latency = maps.hist()

def on_done(io):
    ns = io.device_ns
    if tool.options.queued:
        ns += io.queue_ns
    latency[io.disk, io.op].add(micros(ns))

def report(tick):
    tool.histograms(tick, latency, ["disk", "op"], "us")

on_block_done(tool, on_done, tool.options.disk)
tool.run(report)
