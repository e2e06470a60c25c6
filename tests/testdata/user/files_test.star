"""Which files a hook's binary stands for. loads.c explains the arguments of LOADS."""

load("helpers.star", "built")

BPFSH = os.getenv("BPFSH")
STEP = "uprobe:libbpfshplug:plugin_step"
LATE_STEP = "uprobe:libbpfshlate:plugin_step"

def shell(script, *args):
    return run(["sh", "-ec", script, "sh"] + list(args), capture = True).stdout.strip()

LOADS = shell('readlink -f "$1"', built("loads")[0])
LATE, LATE_WITHOUT_DWARF = LOADS + ".d/libbpfshlate.so.4", LOADS + ".d/libbpfshlate.so.5"

def plugin(version):
    return "%s.d/%d/libbpfshplug.so" % (LOADS, version)

def library_path(version):
    return "LD_LIBRARY_PATH=%s.d/%d" % (LOADS, version)

def in_folder(test):
    folder = shell("mktemp -d")
    _, error = catch(lambda: test(folder))
    shell('rm -r "$1"', folder)
    if error:
        fail(error.message)

def paused(command, **options):
    child = spawn(command, **options).start()
    while "stopped" not in shell("cat /proc/%d/task/*/status || true" % child.pid):
        assert.eq(child.status, None)
        sleep(0.01)
    return child

def resume(child):
    shell("kill -CONT %d" % child.pid)

def versions(hook, children, **scope):
    """Runs the children to their end. Returns the calls of each version, and link.files."""
    calls = maps.counter()
    link = attach(hook, lambda ctx: calls[ctx.version].add(), **scope)
    for child in children:
        resume(child)
        child.wait()
    assert.eq(link.missed, 0)
    return dict(calls.items()), link.files

def of_child(hook, child):
    return versions(hook, [child], pid = child.pid)

def test_file_by_rpath_or_environment():
    assert.eq(of_child(STEP, spawn([LOADS, "linked"])), ({1: 10}, [plugin(1)]))
    child = spawn([LOADS, "linked"], env = {"LD_LIBRARY_PATH": LOADS + ".d/2"})
    assert.eq(of_child(STEP, child), ({2: 10}, [plugin(2)]))
    child = spawn(["env", library_path(3), LOADS, "linked"])
    assert.eq(of_child(STEP, child), ({3: 10}, [plugin(3)]))

def test_file_loaded_later():
    assert.eq(of_child(LATE_STEP, spawn([LOADS, "load", LATE])), ({4: 10}, [LATE]))
    child = spawn([LOADS, "linked", "load", plugin(2)])
    assert.eq(of_child(STEP, child), ({1: 10, 2: 10}, [plugin(1), plugin(2)]))

def test_stacks_in_a_file_loaded_later():
    child, calls = spawn([LOADS, "load", LATE]), maps.counter()
    attach(LATE_STEP, lambda ctx: calls[current.ustack].add(), pid = child.pid)
    child.wait()
    assert.eq(calls.total(), 10)
    for stack in calls.keys():
        assert.eq((stack.symbols[0], "main" in stack.symbols), ("plugin_step", True))

def test_file_loaded_later_waits_for_every_link():
    child, calls = spawn([LOADS, "load", LATE]), maps.counter()
    for kind in ("uprobe", "uretprobe", "uprobe"):
        attach(kind + ":libbpfshlate:plugin_step", lambda ctx: calls.add(), pid = child.pid)
    child.wait()
    assert.eq(calls.total(), 30)

def test_file_that_cannot_be_probed_is_missed():
    child, calls = spawn([LOADS, "load", LATE_WITHOUT_DWARF]), maps.counter()
    link = attach(LATE_STEP, lambda ctx: calls.add(ctx.version), pid = child.pid)
    child.wait()
    assert.eq((link.missed, link.files, len(link.skipped)), (1, [], 1))

def test_file_never_loaded_is_warned_of():
    result = run([BPFSH, "tool", "funccount", LATE_STEP, "--", "true"], capture = True)
    assert.contains(result.stderr, "no process was seen to load libbpfshlate")

def test_file_never_loaded_is_left_to_a_script_that_asks():
    script = 'c = spawn(["true"]); link = attach(%r, lambda: 0, pid = c.pid); c.wait(); print(link.files)'
    result = run([BPFSH, "-e", script % LATE_STEP], capture = True)
    assert.eq((result.stdout, result.stderr), ("[]\n", ""))

def test_file_of_a_tools_command():
    script = '%s "$0" linked; "$0" linked load %s; true' % (library_path(2), plugin(3))
    command = [BPFSH, "tool", "funccount", "--json", STEP, "--", "sh", "-c", script, LOADS]
    rows = [json.decode(line) for line in run(command, capture = True).stdout.splitlines()]
    assert.eq({row["hook"]: row["count"] for row in rows}, {STEP: 30})

def test_file_replaced_or_moved_aside():
    def test(folder):
        library = folder + "/libbpfshplug.so"
        for hook in (STEP, "uprobe:%s:plugin_step" % library):
            shell('cp "$1" "$2"', plugin(2), library)
            child = paused(["env", "LD_LIBRARY_PATH=" + folder, LOADS, "pause", "linked"])
            shell('rm "$2"; cp "$1" "$2"', plugin(3), library)
            assert.eq(of_child(hook, child), ({2: 10}, [library + " (deleted)"]))

        program = folder + "/a:b"
        shell('cp "$1" "$2"', LOADS, program)
        child = paused([program, "pause", "own"])
        shell('mv "$2" "$2.old"; cp "$1" "$2"', LOADS, program)
        assert.eq(of_child("uprobe:%s:own_step" % program, child), ({0: 1}, [program + ".old"]))

    in_folder(test)

def with_mount(source, target, *steps):
    script = 'mount --bind "$1" "$2"; shift 2; exec "$@"'
    return ["unshare", "-m", "sh", "-ec", script, "sh", source, target, LOADS] + list(steps)

def test_file_in_a_mount_namespace():
    for hook in (STEP, "uprobe:%s:plugin_step" % plugin(1)):
        child = paused(with_mount(plugin(2), plugin(1), "pause", "linked"))
        assert.eq(of_child(hook, child), ({2: 10}, ["/proc/%d/root%s" % (child.pid, plugin(1))]))
        assert.eq(of_child(hook, spawn(with_mount(plugin(3), plugin(1), "linked")))[0], {3: 10})

def test_files_of_a_cgroup():
    group = cgroup.create("files-%d" % os.pid)
    children = [
        paused([LOADS, "pause", "linked"], cgroup = group),
        paused(with_mount(plugin(2), plugin(1), "pause", "linked"), cgroup = group),
        spawn(["env", library_path(3), LOADS, "linked"], cgroup = group),
    ]
    calls, files = versions(STEP, children, cgroup = group)
    assert.eq((calls, len(files)), ({1: 10, 2: 10, 3: 10}, 3))

def test_file_brought_into_a_cgroup():
    group, calls = cgroup.create("joined-%d" % os.pid), maps.counter()
    link = attach(STEP, lambda ctx: calls.add(), cgroup = group)
    child = paused([LOADS, "pause", "linked"])
    os.write_file(group.dir + "/cgroup.procs", str(child.pid))
    sleep(0.01)
    resume(child)
    child.wait()
    assert.eq((calls.total(), link.files, link.missed), (10, [plugin(1)], 1))

def test_overlays_of_one_file_count_once():
    def test(folder):
        script = 'mount -t overlay -o "lowerdir=$1:$2" x "$3"; LD_LIBRARY_PATH=$3 exec "$4" pause linked'
        shell('mkdir "$1/top" "$1/both"', folder)
        layers = [folder + "/top", LOADS + ".d/2", folder + "/both"]
        command = ["unshare", "-m", "sh", "-ec", script, "sh"] + layers + [LOADS]
        group = cgroup.create("overlays-%d" % os.pid)
        children = [paused(command, cgroup = group) for _ in range(2)]
        calls, files = versions(STEP, children, cgroup = group)
        assert.eq((calls, len(files)), ({2: 20}, 1))

    in_folder(test)

def test_files_of_running_processes():
    def test(folder):
        """The libraries have a name that no other test's have."""
        name = "lib" + folder.split("/")[-1]
        paths = ["%s/%s.so.%d" % (folder, name, version) for version in (2, 3)]
        shell('cp "$1" "$3"; cp "$2" "$4"', plugin(2), plugin(3), *paths)
        for binary in (name, name[:-1] + "?", folder + "/lib*"):
            children = [paused([LOADS, "load", path, "pause", "load", path]) for path in paths]
            calls, files = versions("uprobe:%s:plugin_step" % binary, children)
            assert.eq((calls, sorted(files)), ({2: 10, 3: 10}, paths))

    in_folder(test)

def test_file_by_pattern_in_a_scope():
    child = spawn([LOADS, "linked", "load", LATE])
    want = ({1: 10, 4: 10}, [plugin(1), LATE])
    assert.eq(of_child("uprobe:libbpfsh*:plugin_step", child), want)

def test_main_thread_ends_or_another_execs():
    hooks = ["uprobe:%s:own_step" % LOADS, "uprobe:%s:plugin_step" % LATE]
    for steps in (["leave"], ["exec"], ["leave", "exec"], ["exec", "leave"]):
        child = spawn([LOADS, "own"] + steps + ["own", "load", LATE])
        assert.eq((steps, of_child(hooks, child)[0]), (steps, {0: 2, 4: 10}))
    child = paused([LOADS, "leave", "pause", "own", "load", LATE])
    assert.eq(of_child(hooks, child)[0], {0: 1, 4: 10})

# To this script, the process is one that it may not stop.
FROM_OUTSIDE = """
pid, calls = int(argv[1]), maps.counter()
link = attach(argv[2], lambda ctx: calls.add(), pid = pid)

def run_to_pause():
    run(["kill", "-CONT", str(pid)])
    while "stopped" not in os.read_file("/proc/%d/status" % pid) or not link.files:
        sleep(0.01)

run_to_pause()
before = calls.total()
run_to_pause()
print(link.missed, calls.total() - before)
"""

def test_file_loaded_by_a_process_that_is_not_held():
    child = paused([LOADS, "pause", "load", LATE, "pause", "load", LATE, "pause"])
    result = run([BPFSH, "-e", FROM_OUTSIDE, str(child.pid), LATE_STEP], capture = True)
    assert.eq(result.stdout, "1 10\n")
