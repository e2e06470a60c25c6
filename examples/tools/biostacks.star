"""Adds up the time that block requests take, by the stack that submitted them.

The time runs from submission to completion, so it includes the kernel's queues.
"""

load("@bpfsh/block.star", "on_block_done")
load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_reporter")
load("@bpfsh/tool.star", "setup")

tool = setup(
    disk = (str, "show only this disk, such as nvme0n1"),
    count = (False, "count the requests in place of their time"),
    **STACK_FLAGS
)

show = stack_reporter(tool, "requests" if tool.options.count else "ns")
weights = maps.counter(max_entries = tool.options.max_stacks)
whole = maps.counter()  # the same in all, even if a stack found no room

def on_done(io):
    weight = 1 if tool.options.count else io.queue_ns + io.device_ns
    weights[io.comm or "[kernel]", io.ustack, io.kstack] += weight
    whole.add(weight)

def report(tick):
    show(tick, weights.drain(), weights.lost, whole.total())

on_block_done(tool, on_done, tool.options.disk, stacks = True)
tool.run(report)
