"""Shows each block request as it completes, with the process that submitted it."""

load("@bpfsh/block.star", "on_block_done")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(
    disk = (str, "show only this disk, such as nvme0n1"),
    min_us = (0, "show only what took the device this long"),
)

COLUMNS = {
    "pid": 7,
    "comm": -15,
    "disk": -8,
    "op": -7,
    "sector": 11,
    "bytes": 8,
    "queue_us": 9,
    "device_us": 9,
    "result": 0,
}

def describe(io):
    return {
        "queue_us": micros(io.queue_ns),
        "device_us": micros(io.device_ns),
        "result": "failed" if io.failed else "ok",
    }

emit = tool.events(COLUMNS, describe)

def on_done(io):
    if micros(io.device_ns) >= tool.options.min_us:
        emit(**io)

on_block_done(tool, on_done, tool.options.disk)
tool.run()
