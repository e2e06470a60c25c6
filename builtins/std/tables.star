"""Makes an interval's counters into the rows of a table."""

load("@bpfsh/tool.star", "labels_of", "usage")

TOP_FLAG = dict(top = (20, "print this many rows, and the sum of the rest; 0 for all"))

def row_maker(tool, keys, order):
    """Returns `rows(**columns)`, which joins dicts of amounts by their keys, for `tool.rows`.

    `keys` is as for `labels_of`. The rows come by the sum of the columns in `order`, greatest
    first, and those beyond --top are added up in a last one.
    """
    top = tool.options.top
    if top < 0:
        usage("--top must be 0 or more")

    def rows(**columns):
        amounts = {}
        for name, column in columns.items():
            for key, amount in column.items():
                if amount:
                    amounts.setdefault(key, {each: 0 for each in columns})[name] = amount
        weights = {key: sum([row.get(name, 0) for name in order]) for key, row in amounts.items()}
        ranked = sorted(weights, key = weights.get, reverse = True)
        shown = [labels_of(key, keys) | amounts[key] for key in ranked[:top or None]]
        others = [amounts[key] for key in ranked[len(shown):]]
        if others:
            rest = {name: None for name in shown[0]} | {"comm": "[%d more]" % len(others)}
            shown.append(rest | {name: sum([row[name] for row in others]) for name in columns})
        return shown

    return rows
