"""Checks the Python frames of calls.py under each interpreter among its arguments."""

script = argv[0].replace("python.star", "calls.py")
group = cgroup.create("bpfsh-python-%d" % os.pid)
seen, top = maps.counter(), maps.counter()

def probe(ctx):
    seen[ctx.pid, current.ustack] += 1
    if ctx.pid == 5:
        top[current.ustack_top(20)] += 1

attach("tracepoint:syscalls:sys_enter_getsid", probe, cgroup = group)

def functions(stack):
    """The names of the Python frames, and a bar for each call of the interpreter."""
    names = []
    for name, address in zip(stack.symbols, stack.addresses):
        if name.startswith("_PyEval_EvalFrameDefault"):
            names.append("|")
        elif not address and not name.startswith("[broken"):
            names.append(name)
    return " ".join(names)

MODULE = "<module calls.py>"

def check(python):
    run([python, "-I", script], cgroup = group)
    stacks = {}
    for tag, stack in seen.drain().keys():
        stacks.setdefault(tag, []).append(stack)
        assert.eq(stack.broken, "more than 512 frames" if tag == 6 else None)
    found = {tag: functions(each[0]) for tag, each in stacks.items()}
    assert.eq(found[1], "| mark " + MODULE)
    assert.eq(found[2], "| mark Shape.__init__ | " + MODULE)
    assert.eq(found[3], "| mark Shape.größe.<locals>.<lambda> | Shape.größe " + MODULE)
    assert.eq(found[4], "| mark generator | " + MODULE)
    assert.eq(found[5], "| mark " + "descend " * 301 + MODULE)
    assert.true(found[6].startswith("| mark " + "descend " * 490) and found[6].endswith("descend"))
    assert.true(found[7].startswith("| mark descend "))
    assert.true(found[7].endswith(" Thread._bootstrap_inner Thread._bootstrap"))
    made = [functions(stack).split(" ")[2] for stack in stacks[8]]
    assert.eq(sorted(made), sorted(["made_%d" % number for number in range(50)]))
    assert.eq(found[9], "| mark in_a_new_library.<locals>.<lambda> | in_a_new_library " + MODULE)
    first = stacks[1][0]
    assert.eq(first.lines[first.symbols.index("mark")], script + ":7")
    (innermost,) = top.drain().keys()
    assert.eq(innermost.symbols, stacks[5][0].symbols[:len(innermost.symbols)])
    assert.eq(innermost.symbols[-1], "descend")

for python in argv[1:]:
    check(python)
print("named")
