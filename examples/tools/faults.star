"""Counts page faults by process, or by the stack that caused them.

A major fault had to wait for a disk, or some other slow source. A minor one did not.
"""

load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_reporter")
load("@bpfsh/tables.star", "TOP_FLAG", "row_maker")
load("@bpfsh/tool.star", "setup")

tool = setup(
    major = (False, "count only the major faults"),
    stacks = (False, "count by user stack, as --output also does"),
    **(STACK_FLAGS | TOP_FLAG)
)

KINDS = ["major"] if tool.options.major else ["minor", "major"]
HOOKS = {kind: "software:%s-faults:1" % kind for kind in KINDS}

def count_by_process():
    counters = {kind: maps.counter(32768) for kind in KINDS}
    rows = row_maker(tool, ["pid", "comm"], order = KINDS)

    def count_in(counter):
        return lambda ctx: counter[current.pid, current.task.group_leader.comm].add()

    def report(tick):
        tool.rows(tick, rows(**{kind: counter.drain() for kind, counter in counters.items()}))

    for kind, counter in counters.items():
        tool.attach(HOOKS[kind], count_in(counter))
    tool.run(report)

def count_by_stack():
    show = stack_reporter(tool, "faults")
    faults = maps.counter(tool.options.max_stacks)
    tool.attach(HOOKS.values(), lambda ctx: faults[current.comm, current.ustack].add())
    tool.run(lambda tick: show(tick, faults.drain(), faults.lost))

if tool.options.stacks or tool.options.output != None or tool.options.baseline != None:
    count_by_stack()
else:
    count_by_process()
