"""What the scripts of `bpfsh trace` add to a tool: printing events and aggregations.

See docs/one-liners.md.
"""

load("@bpfsh/summaries.star", "SUMMARY_FLAGS", "summaries")
load("@bpfsh/tool.star", setup_tool = "setup")

def setup(**more_flags):
    """Returns a tool that also has `summary`, `printer`, `printf`, `show_event` and `exit`."""
    tool = setup_tool(announce = eprintf, **(SUMMARY_FLAGS | more_flags))
    reports = summaries(tool)

    def print_object(when, members):
        printf("%s\n", json.encode({"time": tool.stamp(when)} | members))

    def printer(*labels):
        """Returns `print` for probes. Under --json, the values go by these labels."""

        def as_json(*values, **_):
            spelled = [sprintf("%s", v) if type(v) in ("pointer", "context") else v for v in values]
            in_script(show, time.now(), *spelled)

        def show(when, *values):
            print_object(when, dict(zip(labels, values)))

        return as_json if tool.options.json else print

    def printf_as_json(*args):
        in_script(show_text, time.now(), sprintf(*args))

    def show_text(when, text):
        print_object(when, {"text": text.removesuffix("\n")})

    def show_event(ctx):
        """In a probe, prints the event with its arguments, and at a return its result and time."""
        elapsed = ctx.elapsed if hasattr(ctx, "elapsed") else None
        in_script(show_call, time.now(), current.pid, current.comm, current.hook, ctx, elapsed)

    def show_call(when, pid, comm, hook, args, elapsed):
        event = {"pid": pid, "comm": comm, "hook": hook, "args": args}
        if elapsed != None and ("elapsed" not in args or "ret" in args):  # not a field of that name
            event |= {"ret": args.pop("ret", None), "elapsed_ns": elapsed}
        if tool.options.json:
            print_object(when, event)
        else:
            printf("%s %7d %-15s %-1s\n", tool.stamp(when), pid, comm, _spell_call(event))

    def end():
        """In a probe, ends the run, and keeps later events out of it."""
        tool.running.value = False
        exit()

    def run():
        reports.check()
        tool.run(reports.report)

    kept = {name: getattr(tool, name) for name in dir(tool)}
    return struct(**(kept | dict(
        summary = reports.add,
        printer = printer,
        printf = printf_as_json if tool.options.json else printf,
        show_event = show_event,
        exit = end,
        run = run,
    )))

def _spell_call(event):
    kind, _, name = event["hook"].partition(":")
    if kind in ("tracepoint", "uprobe", "uretprobe", "usdt"):
        name = name.partition(":")[2]
    text = "%s(%s)" % (name, ", ".join(["%s = %r" % pair for pair in event["args"].items()]))
    if "ret" not in event:
        return text
    if event["ret"] != None:
        text += " = %r" % (event["ret"],)
    if name.startswith("sys_exit_") and -4096 < event["ret"] and event["ret"] < 0:
        text += " " + (names.errno(event["ret"]) or "")
    return sprintf("%s in %.1f us", text, event["elapsed_ns"] / 1000)
