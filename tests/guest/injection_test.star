"""fmod_ret and lsm, whose results make a call fail."""

load("guard.star", "require_guest")

require_guest()

BPFSH = "/proc/%d/exe" % os.pid
HOOKS = ["fmod_ret:security_file_open", "lsm:file_open"]
FILE = "/dev/guarded"  # in /tmp, the overlay would open it a second time

def is_guarded(file):
    return str(file.f_path.dentry.d_name.name) == "guarded"

def deny(ctx):
    if is_guarded(ctx.file):
        return -names.errno.EIO

def reader(**options):
    os.write_file(FILE, "text")
    return spawn(["cat", FILE], capture = True, **options)

def outcome(child):
    child.wait(check = False)
    return child.stdout or child.stderr.split(": ")[-1].strip()

def test_only_the_chosen_tasks_fail():
    group = cgroup.create("denied")
    for hook in HOOKS:
        chosen, member, other = reader(), reader(cgroup = group), reader()
        links = [attach(hook, deny, pid = chosen.pid), attach(hook, deny, cgroup = group)]
        outcomes = [outcome(child) for child in [chosen, member, other]]
        assert.eq(outcomes, ["Input/output error", "Input/output error", "text"])
        for link in links:
            link.detach()
            assert.eq(link.errors, {})
        assert.eq(outcome(reader(cgroup = group)), "text")

def test_the_whole_machine_takes_an_explicit_word():
    for hook in HOOKS:
        child = reader()
        for code in [deny, [asm.mov(R0, 0), asm.exit()], program(deny, hook)]:
            assert.fails(lambda: attach(hook, code), "whole_machine = True")
        assert.fails(lambda: attach(["fentry:vfs_read", hook], deny), "whole_machine = True")
        assert.fails(lambda: attach(hook, deny, files_of = child.pid), "whole_machine = True")
        assert.fails(lambda: attach(hook, deny, pid = 1, whole_machine = True), "contradicts")
        link = attach(hook, deny, whole_machine = True)
        assert.eq(outcome(child), "Input/output error")
        link.detach()

def test_a_program_cannot_pass_for_another_kind():
    foreign = kernel.program(program(deny, HOOKS[0]).id)
    for hook in ["fentry:security_file_open", "tp_btf:task_rename"]:
        assert.fails(lambda: attach(hook, foreign), "loaded for another kind")

def test_a_result_that_is_no_errno_never_reaches_the_kernel():
    result = maps.var(0)

    def answer(ctx):
        return result.value if is_guarded(ctx.file) else 0

    for hook in HOOKS:
        for wrong in [1, True, "no", -4096]:
            assert.fails(lambda: attach(hook, lambda ctx: wrong, pid = os.pid), "a negative errno")
        for value, want, errors in [(5, "text", 1), (-4096, "text", 1), (-13, "Permission denied", 0)]:
            child, result.value = reader(), value
            link = attach(hook, answer, pid = child.pid)
            assert.eq((outcome(child), sum(link.errors.values())), (want, errors))
            link.detach()

def test_hooks_that_cannot_fail():
    for hook in ["lsm:task_free", "fmod_ret:security_task_free"]:
        assert.fails(lambda: attach(hook, lambda ctx: -1, pid = os.pid), "does not return an errno")
    assert.fails(lambda: attach("fmod_ret:vfs_read", deny, pid = os.pid), "only security_")
    assert.fails(lambda: attach("lsm:file_opn", deny, pid = os.pid), "did you mean file_open")
    assert.fails(lambda: attach("lsm:getprocattr", deny, pid = os.pid), "lets no program attach")
    assert.eq(kernel.hooks("lsm:file_ope?") + kernel.hooks("lsm:verify_*"), ["lsm:file_open"])
    assert.eq(kernel.hooks("fmod_ret:*_file_open"), HOOKS[:1])

def test_the_example():
    child = run([BPFSH, "examples/fail_open.star"], capture = True)
    assert.eq(child.stdout, "opens that failed: 1; exit status: 1\n")
    assert.contains(child.stderr, "Input/output error")

def test_doctor_knows_the_kinds():
    report = run([BPFSH, "doctor"], capture = True).stdout
    verdicts = {line.split()[0]: line.split()[1] for line in report.splitlines()}
    assert.eq([verdicts[kind] for kind in ["watchpoint", "iter", "fmod_ret", "lsm"]], ["yes"] * 4)
