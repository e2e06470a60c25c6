"""Shows each process that is killed for lack of memory, and whose allocation set that off.

--pid, --cgroup and a command choose among the victims.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup()

SEND_SIG_PRIV = 1
COLUMNS = {
    "pid": 7,
    "comm": -15,
    "rss_kib": 10,
    "score_adj": 9,
    "trigger_pid": 11,
    "trigger_comm": 0,
}

emit = tool.events(COLUMNS)
last_killed = tool.per_task(value = btf.pointer(btf.kernel["struct task_struct"]))

def resident_pages(mm):
    pages = 0
    for kind in (0, 1, 3):  # file, anonymous and shared memory
        if hasattr(mm.rss_stat, "count"):  # before Linux 6.2
            count = mm.rss_stat.count[kind].counter
        else:
            count = mm.rss_stat[kind].count
        pages += max(0, count)
    return pages

# The kernel also marks tasks that are exiting anyway. A kill is a SIGKILL and then a mark.
def on_signal(ctx):
    if ctx.sig == names.signal.SIGKILL and ctx.arg1 == SEND_SIG_PRIV and tool.chosen(ctx.task):
        last_killed[task_key(current.task)] = ctx.task

def on_mark(ctx):
    victim = last_killed.pop(task_key(current.task))
    if victim and victim.pid == ctx.pid:
        emit(
            pid = tool.pid_of(victim),
            comm = victim.comm,
            rss_kib = resident_pages(victim.mm) * kernel.page_size // 1024,
            score_adj = victim.signal.oom_score_adj,
            trigger_pid = current.pid,
            trigger_comm = current.comm,
        )

attach("rawtracepoint:signal_generate", on_signal)
attach("tracepoint:oom:mark_victim", on_mark)
tool.run()
