"""Samples the stacks that are on the CPUs.

  bpfsh tool profile --output cpu.svg -- make
  bpfsh tool profile --listen
"""

load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_reporter")
load("@bpfsh/task.star", "is_idle")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(
    hz = (99, "samples a second on each CPU"),
    idle = (False, "include the CPUs' idle time"),
    listen = (str, "print nothing, and serve pprof at [HOST:]PORT; alone, 127.0.0.1:9436", "9436"),
    **STACK_FLAGS
)
if tool.options.hz < 1:
    usage("--hz must be 1 or more")

if tool.options.listen != None and (tool.options.output or tool.options.interval):
    usage("--listen takes neither --output nor --interval; a request gives its seconds")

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

def serve():
    server, error = catch(lambda: export.pprof_server(
        samples,
        listen = tool.options.listen,
        hz = tool.options.hz,
    ))
    if error:
        usage("--listen: " + error.message)
    tool.on_start(lambda: eprintf("Serving %s\n", server.url))

    # Requests keep what they need of the stacks that this clears away.
    tool.run(lambda tick: samples.drain(), interval = 10)

if not (tool.options.idle or tool.options.pid or tool.options.command):
    attach(["rawtracepoint:softirq_exit", "rawtracepoint:softirq_entry"], on_softirq)
tool.attach("profile:hz:%d" % tool.options.hz, on_sample)
if tool.options.listen != None:
    serve()
else:
    tool.run(report)
