"""Shows every system call, with its arguments decoded, its result and its time.

  bpfsh tool strace -- ls /
  bpfsh tool strace --calls openat,connect --failed --pid 1234

A call is printed as it returns. One that has been waiting for a second is also printed then.
"""

load("@bpfsh/call_records.star", "call_recorder")
load("@bpfsh/syscalls.star", "call_id", "call_ids", "call_result")
load("@bpfsh/tool.star", "is_another", "setup", "usage")

def announce(text):
    """With --output, the standard output is the command's alone."""
    (eprintf if options.output else printf)(text)

tool = setup(
    announce = announce,
    calls = ([], "show only the calls with these names"),
    failed = (False, "show only the calls that fail"),
    bytes = (32, "show this much of each buffer; paths are always whole"),
    output = (str, "write the calls to this file"),
    buffer = (64, "MiB for the calls that wait to be printed"),
)
options = tool.options

for name in options.calls:
    if not call_ids([name]):
        usage("--calls: there is no system call named " + name)
if options.bytes < 1 or options.bytes > 4096 or options.buffer < 1 or options.buffer > 1024:
    usage("--bytes must be from 1 to 4096, and --buffer from 1 to 1024")

recorder = call_recorder(
    options.buffer << 20,
    path = options.output or "",
    json = options.json,
    limit = options.bytes,
    calls = options.calls,
    failed = options.failed,
)

def numbers_of(calls):
    """An execveat returns as an execve, and a sigreturn with no number."""
    ids = call_ids(calls + ["execve"] if "execveat" in calls else calls).keys()
    if "sigreturn" in calls or "rt_sigreturn" in calls:
        ids += [0xffffffff, 0x1ffffffff]
    return ids

WANTED = numbers_of(options.calls)

def is_wanted(ctx):
    is_named = not WANTED or call_id(ctx.regs) in WANTED
    return is_named and (bool(options.command) or is_another(ctx))

def on_signal(ctx):
    if ctx.sig != names.signal.SIGKILL:  # it also stands for any other end of the process
        recorder.signalled(ctx.sig)

def on_return(ctx):
    recorder.returned(ctx.regs, call_result(ctx))

def finish():
    calls, records = recorder.close()
    if records:
        warn("%d calls were lost, as they came faster than they could be printed, " % calls +
             "and others may lack their time or a string; raise --buffer, or give --calls")

tool.attach("rawtracepoint:sys_enter", lambda ctx: recorder.entered(ctx.regs), is_wanted)
tool.attach("rawtracepoint:sys_exit", on_return, is_wanted)
tool.attach("rawtracepoint:sched_process_exec", lambda ctx: recorder.execed(ctx.bprm))
tool.attach("rawtracepoint:signal_deliver", on_signal, is_another)
tool.attach("rawtracepoint:sched_process_exit", lambda ctx: recorder.ended(ctx.p.exit_code))
tool.on_finish(finish)
tool.run(lambda tick: recorder.flush(), interval = 0.05)
