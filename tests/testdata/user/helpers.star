"""Ways to trace the programs that tests/user_test.go builds."""

def built(pattern):
    """The paths of the programs whose names match a shell pattern."""
    names = run(["sh", "-c", 'ls "$0"/' + pattern, os.getenv("PROGRAMS")], capture = True).stdout.split()
    return [name for name in names if not name.endswith((".debug", ".dwo", ".dwp"))]

def trace(binary, probes):
    """Runs binary with {label: (hook, expression)}, where % in a hook is the binary.

    Returns {label: the values seen}, or a string where the probe was refused."""
    child = spawn([binary], capture = True)
    seen, streams, links = {}, {}, []

    def add(label, hook, expression):
        stream = maps.stream(size = 16384)
        link, error = catch(lambda: attach(hook.replace("%", binary), lambda ctx: stream.emit(value = expression(ctx)), pid = child.pid))
        if error:
            assert.true(not error.unsupported, error.message)
            seen[label] = error.message.split("\n")[0]  # the rest quotes the case itself
        else:
            streams[label] = stream
            links.append(link)

    for label, (hook, expression) in probes.items():
        add(label, hook, expression)
    child.wait()
    for label, stream in streams.items():
        seen[label] = [record.value for record in stream.read()]
    for link in links:
        assert.eq((link.hooks, link.errors), (link.hooks, {}))
    return seen

def check(binary, cases):
    """Takes (hook, expression, values) or (hook, expression, words of the refusal).

    With a fourth item, a refusal with those words will do for the values."""
    seen = trace(binary, {i: case[:2] for i, case in enumerate(cases)})
    wrong = []
    for i, case in enumerate(cases):
        refusal = case[-1] if type(case[-1]) == "string" else None
        if seen[i] != case[2] and not (refusal and type(seen[i]) == "string" and refusal in seen[i]):
            wrong.append("%s, case %d, %s: got %s, want %s" % (binary, i, case[0], seen[i], case[2]))
    if wrong:
        fail("\n".join(wrong))
