"""The flags and output of the tools that add up stacks."""

load("@bpfsh/tool.star", "usage")

_MOST_STACKS = 1 << 24

STACK_FLAGS = dict(
    top = (20, "print this many of the heaviest stacks; 0 for all"),
    output = (str, "also save all stacks, as NAME.svg (a flame graph), NAME.pprof or NAME.folded"),
    baseline = (str, "colour the flame graph by its changes from this earlier NAME.folded"),
    max_stacks = (65536, "make room for this many different stacks"),
)

def stack_saver(tool, unit):
    """Checks the `STACK_FLAGS`, and returns `save(weights)`, which writes any `--output`."""
    options = tool.options
    if options.output != None:
        check_output(options.output)  # now, and not after a long run
    if options.top < 0:
        usage("--top must be 0 or more")
    if options.max_stacks < 1 or options.max_stacks > _MOST_STACKS:
        usage("--max-stacks must be from 1 to %d" % _MOST_STACKS)
    baseline = None if options.baseline == None else _read_baseline(options)
    return lambda weights: options.output and save_profile(weights, options.output, unit, baseline)

def stack_reporter(tool, unit):
    """Returns `report(tick, weights, lost, whole, other_losses)`, which prints and saves stacks.

    The keys of `weights` are (name, user stack, kernel stack), or have just one stack. `lost`
    counts the updates that found no room. Unless each weighs 1, `whole` is the weight of all
    updates since the start. `other_losses` has the weight of what never became an update, by the
    name of its frame in a saved file.
    """
    options = tool.options
    save_weights = stack_saver(tool, unit)
    totals = {}

    def save(lost, whole, other_losses):
        """The file shows the losses too, so that its shares are of the whole."""
        if lost:
            lost_weight = lost if whole == None else whole - sum(totals.values())
            totals["[lost: no room for the stack]"] = lost_weight
        losses = {name: weight for name, weight in other_losses.items() if weight}
        save_weights(totals | losses)

    def report(tick, weights, lost, whole = None, other_losses = {}):
        rows = _heaviest_rows(weights, options.top, unit)
        if options.json or not rows:
            tool.rows(tick, rows)
        else:
            tool.heading(tick)
            _print_stacks(rows, unit)
        if tick.last and lost:
            warn("the results are incomplete: " +
                 "%d updates found no room for their stack; raise --max-stacks" % lost)
        if options.output:
            for key, weight in weights.items():
                totals[key] = totals.get(key, 0) + weight
            if tick.last:
                save(lost, whole, other_losses)

    return report

def _heaviest_rows(weights, top, unit):
    """A row for each of the heaviest stacks, and one for the rest, so that the rows add up."""
    named = {}  # by function, or each instruction of a hot loop would have a row
    for parts, weight in weights.items():
        key = (parts[0], tuple([name for stack in reversed(parts[1:]) for name in stack.symbols]))
        named[key] = named.get(key, 0) + weight

    heaviest = sorted(named.items(), key = lambda item: -item[1])
    shown = heaviest[:top or None]
    others = heaviest[len(shown):]
    rows = [{"comm": comm, unit: weight, "frames": frames} for (comm, frames), weight in shown]
    rest = sum([weight for _, weight in others])
    if rest:
        rows.append({"comm": None, unit: rest, "frames": ["[%d more stacks]" % len(others)]})
    return rows

def _print_stacks(rows, unit):
    total = sum([row[unit] for row in rows])
    for row in rows:
        percent = 100.0 * row[unit] / (total or 1)
        printf("\n%d %s (%.1f%%) %-1s\n", row[unit], unit, percent, row["comm"] or "")
        for name in row["frames"]:
            printf("    %-1s\n", name)

def _format_of(path):
    return path.rpartition(".")[2]

def check_output(path):
    """Ends the script unless a profile could be saved at this path."""
    if _format_of(path) not in ("svg", "pprof", "folded"):
        usage("--output must end in .svg, .pprof or .folded")
    folder = path.rpartition("/")[0] + "/" if "/" in path else "."
    _, error = catch(lambda: os.read_file(folder))
    if "is a directory" not in error.message:
        usage("--output: cannot open the folder " + folder)

def _read_baseline(options):
    """Returns (names, weight) for each line of a folded file."""
    if _format_of(options.output or "") != "svg":
        usage("--baseline needs --output NAME.svg")
    text, error = catch(lambda: os.read_file(options.baseline))
    if error:
        usage("--baseline: " + error.message)
    pairs = []
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        stack, _, weight = line.strip().rpartition(" ")
        if stack and weight.isdigit():
            names = [name.replace("\\x3b", ";") for name in stack.split(";")]
            pairs.append((tuple(names), int(weight)))
        elif line.strip():
            usage("--baseline: line %d is not a folded stack and a count" % number)
    if not any([weight for _, weight in pairs]):
        usage("--baseline: it has no stacks")
    return pairs

def save_profile(weights, path, unit, baseline = None, title = argv[0]):
    """Saves stacks in the format that the end of the path names."""
    if _format_of(path) == "svg":
        plot.flame(weights, title = title, unit = unit, baseline = baseline).save(path)
    elif _format_of(path) == "pprof":
        export.pprof(weights, path, unit = unit)
    else:
        export.folded(weights, path)
