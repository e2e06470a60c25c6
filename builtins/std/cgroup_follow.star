"""Follows the cgroups that match some patterns as they come and go, for cgroups.star.

The kernel gives every new cgroup a row of counts before any task can enter it. The script hears
of it later, and keeps the row or drops it.
"""

load("@bpfsh/cgroup_slices.star", "PARENT", "in_perf_hierarchy")

_LONGEST_NAME = 256

def to_pattern(given):
    """The pattern for a cgroup, a path, or a pattern or its text. A plain path must exist."""
    if type(given) == "cgroup.pattern":
        pattern = given
    elif type(given) == "string" and cgroup.pattern(given).has_wildcards:
        pattern = cgroup.pattern(given)
        if not pattern.find():
            warn("no cgroup matches %s yet" % given)
    else:
        pattern = cgroup.pattern(".", under = cgroup.open(given))
    if pattern.version != cgroup.version:
        fail("%s is in the v2 hierarchy, and perf events follow the v1 one here" % pattern.text)
    return pattern

def follow_cgroups(totals, on_match, on_removal):
    """Calls `on_match(id, path)` for each cgroup that matches, and `on_removal(id)` when it goes.

    The result has add(patterns), close(), and catch_up(), for the changes since the script waited.
    """
    changes = maps.stream(size = 1 << 20)
    exact, wildcards = {}, {}  # the patterns, by their text
    paths = {}  # by id, of the cgroups that match, or may have a descendant that does
    matched = set()  # ids
    handled = {"losses": 0}

    # In the kernel.

    def report_change(ctx):
        if not in_perf_hierarchy(ctx.cgrp):
            return
        node = ctx.cgrp.kn
        made = current.hook == "rawtracepoint:cgroup_mkdir"
        if made and node.id not in totals:
            totals[node.id].counts[0].value = 0  # creates the row
        name = str(node.name, _LONGEST_NAME)
        changes.emit(made = made, id = node.id, parent = node[PARENT].id, name = name)

    # In the script.

    def on_change(change):
        if not change.made:
            forget(change.id)
            totals.pop(change.id, None)  # A probe may have written the row as it was dropped.
            return
        if change.parent in paths:
            path = paths[change.parent].rstrip("/") + "/" + change.name
            paths[change.id] = path
            if path in exact or any([pattern.matches(path) for pattern in wildcards.values()]):
                match(change.id, path)
        if change.id not in matched:
            totals.pop(change.id, None)

    def match(id, path):
        paths[id] = path
        if id not in matched:
            matched.add(id)
            on_match(id, path)

    def forget(id):
        paths.pop(id, None)
        if id in matched:
            matched.remove(id)
            on_removal(id)

    def search(patterns):
        """Looks in the file system, and returns the ids of the matches and their parents."""
        present = set()
        for pattern in patterns:
            for group in pattern.parents():
                paths[group.id] = group.path
                present.add(group.id)
            for group in pattern.find():
                match(group.id, group.path)
                present.add(group.id)
        return present

    def recover_from_losses():
        """A cgroup whose report was lost has its row all the same, and can be found if it lasts."""
        warn("cgroups changed faster than the script could follow; " +
             "some that have gone again may be counted only in their ancestors")
        rows = totals.keys()
        present = search(exact.values() + wildcards.values())
        gone = [id for id in paths if id not in present]
        for change in changes.read():
            on_change(change)
        for id in gone:
            forget(id)
        for id in rows:
            if id not in matched:
                totals.pop(id, None)

    def catch_up():
        for change in changes.read():
            on_change(change)
        if changes.lost > handled["losses"]:
            handled["losses"] = changes.lost
            recover_from_losses()

    def add(patterns):
        catch_up()  # so that nothing from before now is kept
        for pattern in patterns:
            alike = wildcards if pattern.has_wildcards else exact
            alike[pattern.text] = pattern
        search(patterns)

    def close():
        link.detach()
        changes.read()
        changes.close()

    changes.on(on_change)
    link = attach(["rawtracepoint:cgroup_mkdir", "rawtracepoint:cgroup_rmdir"], report_change)
    return struct(add = add, catch_up = catch_up, close = close)
