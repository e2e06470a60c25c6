"""Prints and saves aggregations whose keys are not known beforehand, for `bpfsh trace`."""

load("@bpfsh/profiles.star", "check_output", "save_profile")
load("@bpfsh/tool.star", "usage")

SUMMARY_FLAGS = dict(
    top = (int, "print only this many keys; 0 for all (default: 20 stacks, and all other keys)"),
    output = (str, "also save the aggregation, as NAME.svg, NAME.pprof or NAME.folded"),
)

_DEFAULT_STACKS = 20
_STATISTICS = ["count", "sum", "min", "mean", "max"]

def summaries(tool):
    """Returns `add` to enter an aggregation, `check` for the flags, and `report` for `tool.run`."""
    options = tool.options
    entered, totals = [], {}

    def add(aggregation, title, by = [], unit = None):
        """Has an aggregation printed for each interval, and returns it.

        `by` has a label for each part of its key, or a label and a function that names that part.
        """
        columns = [each if type(each) == "tuple" else (each, None) for each in by]
        entered.append(struct(
            aggregation = aggregation,
            title = title,
            unit = unit,
            kind = type(aggregation.total()),
            column = "sum" if title.startswith("sum(") else "count",
            labels = [label for label, _ in columns],
            namers = [namer for _, namer in columns],
        ))
        return aggregation

    def check():
        if (options.top or 0) < 0:
            usage("--top must be 0 or more")
        if options.output == None:
            return
        check_output(options.output)
        if len(entered) != 1 or entered[0].kind == "summary":
            usage("--output needs exactly one count, sum or hist")
        is_svg = options.output.endswith(".svg")
        if entered[0].kind == "histogram" and (options.interval or not is_svg):
            usage("a histogram is saved only as NAME.svg, and without --interval")

    def report(tick):
        drained = [_named(summary, summary.aggregation.drain()) for summary in entered]
        if entered and not options.json:
            tool.heading(tick)
        for summary, entries in zip(entered, drained):
            shown = _heaviest(summary, entries, options.top)
            if options.json:
                tool.rows(tick, [_as_object(summary, *entry) for entry in shown])
            else:
                _print(summary, shown, len(entered) > 1)
            if tick.last and summary.aggregation.lost:
                warn("%s is incomplete: %d updates found no room for their key; " %
                     (summary.title, summary.aggregation.lost) + "give it a greater max_entries")
        if options.output:
            _add_up(totals, drained[0])
            if tick.last:
                _save(entered[0], totals, options.output)

    return struct(add = add, check = check, report = report)

def _named(summary, drained):
    """Returns (the parts of its key, value) for each entry."""
    entries = []
    for key, value in drained.items():
        parts = key if len(summary.labels) > 1 else [key]
        named = [namer and namer(part) or part for namer, part in zip(summary.namers, parts)]
        entries.append((tuple(named), value))
    return entries

def _add_up(totals, entries):
    for key, value in entries:
        totals[key] = totals[key] + value if key in totals and type(value) == "int" else value

def _has_stack(key):
    return "stack" in [type(part) for part in key]

def _heaviest(summary, entries, top):
    """The entries to print. A counter's rest are added up under a string, in place of a key."""
    if top == None and entries and _has_stack(entries[0][0]):
        top = _DEFAULT_STACKS
    if summary.kind != "int":
        entries = sorted(entries, key = lambda entry: -entry[1].count)
        if top and len(entries) > top:
            more = len(entries) - top
            eprintf("%s: %d more keys are left out; --top 0 shows all\n", summary.title, more)
        return entries[:top or None]

    # Stacks through the same functions, and addresses with the same name, share a row.
    merged = {}
    for key, value in entries:
        same = tuple([tuple(part.symbols) if type(part) == "stack" else part for part in key])
        merged[same] = (key, merged.get(same, (None, 0))[1] + value)
    entries = sorted(merged.values(), key = lambda entry: -entry[1])
    if not top or len(entries) <= top:
        return entries
    rest = [value for _, value in entries[top:]]
    return entries[:top] + [("[%d more]" % len(rest), sum(rest))]

def _as_object(summary, key, value):
    row = {"summary": summary.title}
    row |= {"others": key} if type(key) == "string" else dict(zip(summary.labels, key))
    row |= {summary.column: value} if summary.kind == "int" else json.decode(json.encode(value))
    return row | ({"unit": summary.unit} if summary.unit else {})

def _print(summary, entries, with_title):
    if with_title or summary.unit:
        printf("\n%-1s\n", summary.title + (", in " + summary.unit if summary.unit else ""))
    if not entries:
        print("nothing")
    elif summary.kind == "histogram" or _has_stack(entries[0][0]):
        for key, value in entries:
            _print_block(summary, key, value)
    else:
        _print_table(summary, entries)

def _print_table(summary, entries):
    rows = []
    for key, value in entries:
        if type(key) == "string":
            key = [key] + [""] * (len(summary.labels) - 1)
        figures = [value] if summary.kind == "int" else [getattr(value, n) for n in _STATISTICS]
        rows.append(tuple(list(key) + figures))
    columns = summary.labels + ([summary.column] if summary.kind == "int" else _STATISTICS)
    print(table(rows, columns = [name.upper() for name in columns]))

def _print_block(summary, key, value):
    parts = [] if type(key) == "string" else zip(summary.labels, key)
    words = ["%s %s" % part for part in parts if type(part[1]) != "stack"]
    if summary.kind == "int":
        words = ["%s %d" % (summary.column, value)] + ([key] if type(key) == "string" else words)
    print()
    if words:
        printf("%-1s\n", ", ".join(words))
    for _, part in parts:
        if type(part) == "stack":
            for name in part.symbols or ["(no frames)"]:
                printf("    %-1s\n", name)
    if summary.kind != "int":
        print(value)

def _save(summary, totals, path):
    lost = summary.aggregation.lost
    title = summary.title + (" (incomplete: %d updates were lost)" % lost if lost else "")
    by_key = {(key or [None])[0] if len(key) < 2 else key: value for key, value in totals.items()}
    if summary.kind == "histogram":
        plot.hist(by_key, title = title, unit = summary.unit).save(path)
    elif path.endswith(".svg") and not any([_has_stack(key) for key in totals]):
        heaviest = sorted(by_key.items(), key = lambda item: -item[1])
        plot.bars(dict(heaviest), title = title, unit = summary.unit).save(path)
    else:
        if lost and summary.column == "count":
            by_key["[lost: no room for the stack]"] = lost
        save_profile(by_key, path, summary.unit or summary.column, title = title)
