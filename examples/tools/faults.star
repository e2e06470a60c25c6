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

MINOR, MAJOR = "software:minor-faults:1", "software:major-faults:1"

def count_by_process():
    minor, major = maps.counter(32768), maps.counter(32768)
    rows = row_maker(tool, ["pid", "comm"], order = ["minor", "major"])

    def count_in(counter):
        return lambda ctx: counter[current.pid, current.task.group_leader.comm].add()

    tool.attach(MAJOR, count_in(major))
    if tool.options.major:
        tool.run(lambda tick: tool.rows(tick, rows(major = major.drain())))
    tool.attach(MINOR, count_in(minor))
    tool.run(lambda tick: tool.rows(tick, rows(minor = minor.drain(), major = major.drain())))

def count_by_stack():
    faults = maps.counter(tool.options.max_stacks)
    show = stack_reporter(tool, "faults")
    hooks = [MAJOR] if tool.options.major else [MINOR, MAJOR]
    tool.attach(hooks, lambda ctx: faults[current.comm, current.ustack].add())
    tool.run(lambda tick: show(tick, faults.drain(), faults.lost))

if tool.options.stacks or tool.options.output != None or tool.options.baseline != None:
    count_by_stack()
else:
    count_by_process()
