"""Runs one generated function of strings in the interpreter and in the kernel."""

three = btf.struct("three", {"s": btf.string(256), "t": btf.string(256), "u": btf.string(8)})
given = maps.array(value = three, max_entries = 1)

def compare(f, inputs):
    """Returns the outcome for each row of inputs, and fails on a difference."""
    results = maps.stream(size = 65536)

    def probe(ctx):
        strings = given[0]
        results.emit(f(strings.s, strings.t, strings.u, cast(ctx.arg0, btf.s64), cast(ctx.arg1, btf.s32)))

    prog = program(probe, "rawtracepoint")
    outcomes = [compare_run(prog, results, f, row) for row in inputs]
    prog.close()
    results.close()
    return outcomes

def compare_run(prog, results, f, row):
    want, error = catch(lambda: f(*row))
    if error and "out of range" not in error.message:
        fail(error.message)

    given[0] = struct(s = row[0], t = row[1], u = row[2])
    faults = sum(prog.errors.values())
    prog.run(args = list(row[3:]))
    got = (results.read(), sum(prog.errors.values()) - faults)
    if got != (([], 1) if error else ([want], 0)):
        fail("for", row, "the kernel gave", got, prog.errors, "and the interpreter", want, error)
    return "both stopped" if error else "agreed"
