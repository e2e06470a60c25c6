"""Shows how long file systems take, as a histogram for each type and operation.

The time is what the program saw, with the page cache, locks and the disk.
"""

load("@bpfsh/files.star", "on_file_operation")
load("@bpfsh/tool.star", "micros", "setup", "usage")

tool = setup(type = ([str], "show only these types of file system, such as ext4"))

known = [line.split()[-1] for line in os.read_lines("/proc/filesystems")]
for name in tool.options.type:
    if name not in known:
        usage("--type: this kernel has no file system %r; /proc/filesystems lists them" % name)

latency = maps.hist()

def on_done(io):
    fs = str(io.file.f_inode.i_sb.s_type.name, 31)
    if not tool.options.type or fs in tool.options.type:
        latency[fs, io.op].add(micros(io.ns))

def report(tick):
    tool.histograms(tick, latency, ["fs", "op"], "us")

on_file_operation(tool, ["read", "write", "open", "fsync"], on_done)
tool.run(report)
