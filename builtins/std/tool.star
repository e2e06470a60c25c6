"""What the bundled tools share: their flags, their choice of tasks and their output.

See docs/writing-tools.md.
"""

load("@bpfsh/task.star", "pid_finder", "under_cgroup")

_FOREVER = 1e9
_MOST_TASKS = 65536
_MOST_HELD = 4096  # events that wait for the end of an interval

def usage(problem):
    """Ends the script for a mistake on its command line."""
    eprintf("%s: %s\nRun it with --help for its usage.\n", argv[0], problem)
    exit(2)

def micros(ns):
    """Nanoseconds to the nearest microsecond, so that sums and means are not biased."""
    return (ns + 500) // 1000

def has_kprobe(function):
    """Whether a kernel function can take a kprobe. `kernel.has` is slower, as it lists them all."""
    return kernel.has("kprobe") and "func " + function in btf.kernel

def probe_name(probe):
    """The name that a function was defined with. A lambda goes by its tool's."""
    name = str(probe).removeprefix("<function ").removesuffix(">")
    return argv[0].rpartition("/")[2].removesuffix(".star") if name == "lambda" else name

def is_another(ctx):
    """A `when` that leaves out bpfsh, where printing an event would cause the next."""
    return current.pid != os.pid

def labels_of(key, keys):
    """A map's key as a dict. `keys` names its parts, or is a function that makes the dict."""
    if type(keys) == "function":
        return keys(key)
    return dict(zip(keys, key if type(key) == "tuple" else [key]))

def setup(own_cgroup = False, announce = printf, **more_flags):
    """Parses the common flags and the tool's own, and holds the command, if any, until `.run()`.

    With `own_cgroup`, the command runs in a new cgroup, and the tool has to keep to `.cgroup`.
    `announce` prints the line that says that tracing has begun.
    """
    options = _parse_flags(more_flags)

    group, child = None, None
    if options.cgroup != None:
        group = _checked("--cgroup", lambda: cgroup.open(options.cgroup))
    if own_cgroup and options.command:
        group = cgroup.create("bpfsh-%d" % os.pid, parent = group)
    if options.command:
        child = _checked("the command", lambda: spawn(options.command, cgroup = group))

    scope = _scope(options.pid, None, None) if own_cgroup else _scope(options.pid, group, child)
    output = _output(options, announce)
    starters, finishers = [], []

    def run(report = None, interval = _FOREVER):
        """Traces, calls `report(tick)` for each interval, and exits with the command's status."""
        scope.start()
        for starter in starters:
            starter()
        output.start()
        interval = options.interval or interval
        for tick in every(interval, until = child or options.pid, duration = options.duration):
            if tick.last:
                scope.stop()
            output.flush()
            if report:
                report(tick)
        output.finish()
        for finisher in finishers:
            finisher()
        exit((child.status or 0) if child else 0)

    stages = struct(on_start = starters.append, run = run, on_finish = finishers.append)
    chosen = struct(options = options, cgroup = group, child = child)
    return scope.api + output.api + stages + chosen

def _parse_flags(more_flags):
    common_flags = dict(
        pid = (int, "trace only this process, until it ends"),
        cgroup = (str, "trace only this cgroup and its descendants"),
        duration = (float, "stop after this many seconds"),
        interval = (float, "print every this many seconds"),
        json = (False, "print one JSON object a line"),
        command = ([], "run this, trace it and its descendants, and return its status"),
    )
    options = flags(**(common_flags | more_flags))
    for name in ("pid", "duration", "interval"):
        value = getattr(options, name)
        if value != None and value <= 0:
            usage("--%s must be more than 0" % name)
    if options.pid and options.command:
        usage("give --pid or a command, not both")
    return options

def _checked(what, fn):
    """Returns fn(), and turns its failure into a usage error about `what`."""
    value, error = catch(fn)
    if error and error.unsupported:
        fn()  # to end with the status for that
    if error:
        usage("%s: %s" % (what, error.message))
    return value

def _try_filter(pid, group):
    """Attaches an empty probe, as `attach` knows what is wrong with a pid or a cgroup."""
    attach("rawtracepoint:task_rename", lambda: None, pid = pid, cgroup = group).detach()

def _scope(pid, group, child):
    """The part of a tool that chooses tasks."""
    running = maps.var(False)  # so that all probes start together, and none sees bpfsh set up
    pid_of = pid_finder()
    task_maps, guarded_links = [], []
    files_of = child.pid if child else None
    if pid or group:
        _checked("--pid" if pid else "--cgroup", lambda: _try_filter(pid, group))
    if child:
        root = child.pid
        descendants = maps.hash(key = btf.s32, value = btf.bool, max_entries = _MOST_TASKS)

    def in_command(task):
        return not child or task.tgid in descendants or pid_of(task) == root

    def on_fork(ctx):
        if in_command(ctx.parent):
            descendants[ctx.child.tgid] = True

    def on_free(ctx):
        for each in task_maps:
            each.pop(ctx.arg0)
        if child and ctx.p.pid == ctx.p.tgid:  # a process's first thread is the last to go
            descendants.pop(ctx.p.tgid)

    def chosen(task):
        """In a probe, whether the flags choose a task, which need not be the current one."""
        if not running.value:
            return False
        if pid and pid_of(task) != pid:
            return False
        if group and not under_cgroup(task, group):
            return False
        return in_command(task)

    def attach_chosen(hook, probe, when = lambda ctx: True, name = None):
        """Attaches a probe that runs only while the current task is a chosen one.

        `when` is a cheap test that comes first. `name` replaces the probe's own in the kernel.
        """

        def guarded(ctx):
            if running.value and when(ctx) and in_command(current.task):
                probe(ctx)

        name = name or probe_name(probe)
        link = attach(hook, guarded, pid = pid, cgroup = group, files_of = files_of, name = name)
        guarded_links.append(link)
        return link

    def per_task(value = None, max_entries = _MOST_TASKS):
        """A map by `task_key(task)`, whose entries go when their tasks do."""
        task_maps.append(maps.hash(key = btf.u64, value = value, max_entries = max_entries))
        return task_maps[-1]

    def syscalls(calls, on_enter, on_exit):
        """Calls `on_exit(what on_enter(ctx) returned, result)` for those of these calls that exist.

        Returns the `per_task` map in which the values wait.
        """
        pending = per_task()

        def enter(ctx):
            pending[bpf.get_current_task()] = on_enter(ctx)

        def leave(ctx):
            if bpf.get_current_task() in pending:
                on_exit(pending.pop(bpf.get_current_task()), ctx.ret)

        present = [name for name in calls if kernel.has("tracepoint:syscalls:sys_enter_" + name)]
        calls = present or calls  # With none at all, attach says why.
        entries = ["tracepoint:syscalls:sys_enter_" + name for name in calls]
        exits = ["tracepoint:syscalls:sys_exit_" + name for name in calls]
        attach_chosen(entries, enter, name = probe_name(on_enter))
        attach(exits, leave, name = probe_name(on_exit))
        return pending

    def start():
        if child:
            attach("rawtracepoint:sched_process_fork", on_fork)
        if child or task_maps:
            attach("rawtracepoint:sched_process_free", on_free)
        running.value = True

    def stop():
        running.value = False
        for link in guarded_links:
            link.abandon()

    return struct(start = start, stop = stop, api = struct(
        attach = attach_chosen,
        chosen = chosen,
        running = running,
        everything = not (pid or group or child),
        pid_of = pid_of,
        per_task = per_task,
        syscalls = syscalls,
    ))

def _output(options, announce):
    """The part of a tool that prints, as text or as JSON."""
    boot = time.now() - nsecs() * time.nanosecond
    headings, streams, held = [], [], []

    def print_json(row):
        printf("%s\n", json.encode(row))

    def printer(columns, describe = None):
        """Returns a function that prints a row whose `time` is an `nsecs()`. Notes a heading."""
        print_text = line_printer({"time": -12} | columns, describe)
        headings.append(print_text.heading + "\n")

        def print_object(row):
            more = describe(row) if describe else {}
            names = row if type(row) == "dict" else [name for name in columns if name not in more]
            when = stamp(boot + row["time"] * time.nanosecond)
            print_json({name: row[name] for name in names} | more | {"time": when})

        return print_object if options.json else print_text

    def stamp(when):
        return when.format("2006-01-02T15:04:05.000000Z07:00" if options.json else "15:04:05.000")

    def lines(columns):
        """Returns a function that prints a dict as a line, at once.

        `columns` has each one's width: negative to align left, and 0 for the last. JSON also has
        the dict's other keys. A second argument is the `nsecs()` of an earlier moment.
        """
        print_row = printer(columns)
        return lambda row, at = None: print_row(row | {"time": nsecs() if at == None else at})

    def events(columns, describe = None, size = None):
        """Returns a function for probes that sends an event's fields, by name, to be printed.

        `describe(event)` gives a dict of the columns that are not plain fields.
        """
        stream = maps.stream(size = size)
        show = printer(columns, describe)

        def hold(event):
            held.append((show, event))
            if len(held) >= _MOST_HELD:
                show_held()

        stream.on(hold if options.interval else show)
        streams.append((stream, hold))
        return lambda **fields: stream.emit(time = nsecs(), **fields)

    def flush():
        for stream, hold in streams:
            for event in stream.read():
                hold(event)
        show_held()

    def show_held():
        for show, event in held:
            show(event)
        held.clear()

    def heading(tick):
        printf("\n%s, over %.2f s\n", stamp(time.now()), tick.seconds)

    def rows(tick, dicts):
        """Prints an interval's dicts as a table."""
        now = stamp(time.now())
        if options.json:
            for row in dicts:
                print_json({"time": now, "seconds": tick.seconds} | row)
        else:
            heading(tick)
            print(table([_upper_keys(row) for row in dicts]) if dicts else "nothing")

    def histograms(tick, hist, keys, unit):
        """Drains and prints a histogram. `keys` is as for `labels_of`."""
        found = []
        for key, h in sorted(hist.drain().items(), key = lambda item: -item[1].count):
            if h.count:
                found.append((labels_of(key, keys), h))
        if options.json or not found:
            rows(tick, [labels | _as_dict(h) | {"unit": unit} for labels, h in found])
            return
        heading(tick)
        for labels, h in found:
            title = ["%s %s" % (name, value) for name, value in labels.items()]
            printf("\n%-1s\n", ", ".join(title + ["in " + unit]))
            print(h)

    def start():
        if options.json:
            return
        printf("%s", "".join(headings))
        if not headings:
            ends_by_itself = options.command or options.duration
            announce("Tracing.\n" if ends_by_itself else "Tracing; Ctrl-C ends it.\n")

    def finish():
        lost = sum([stream.lost for stream, _ in streams])
        if lost:
            warn("%d events were lost, as they came faster than they could be printed; " % lost +
                 "trace fewer, with --pid or --cgroup")

    return struct(start = start, finish = finish, flush = flush, api = struct(
        events = events,
        lines = lines,
        stamp = stamp,
        heading = heading,
        rows = rows,
        histograms = histograms,
    ))

def _upper_keys(row):
    return {name.upper(): value for name, value in row.items()}

def _as_dict(histogram):
    return json.decode(json.encode(histogram))
