"""Samples the stacks that are on the CPUs.

  bpfsh tool profile --output cpu.svg -- make
"""

load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_reporter")
load("@bpfsh/task.star", "is_idle")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(
    hz = (99, "samples a second on each CPU"),
    idle = (False, "include the CPUs' idle time"),
    **STACK_FLAGS
)
if tool.options.hz < 1:
    usage("--hz must be 1 or more")

show = stack_reporter(tool, "samples")
samples = maps.counter(max_entries = tool.options.max_stacks)

# Interrupt work, such as the network's, is not idle time even if it runs in the idle task.
in_softirq = maps.percpu_array(btf.bool)

def on_softirq(ctx):
    in_softirq[0] = current.hook == "rawtracepoint:softirq_entry"

def on_sample(ctx):
    if tool.options.idle or not is_idle(current.task) or in_softirq[0]:
        samples[current.comm, current.ustack, current.kstack] += 1

def report(tick):
    show(tick, samples.drain(), samples.lost)

if not (tool.options.idle or tool.options.pid or tool.options.command):
    attach(["rawtracepoint:softirq_exit", "rawtracepoint:softirq_entry"], on_softirq)
tool.attach("profile:hz:%d" % tool.options.hz, on_sample)
tool.run(report)
