load("helpers.star", "built", "check")

BPFSH = os.getenv("BPFSH")

def test_arguments():
    for binary in built("markers-*"):
        check(binary, [
            (
                "usdt:%:shop:widths",
                lambda c: (c.arg0, c.arg1, c.arg2, c.arg3, c.arg4, c.arg5, c.arg6, c.arg7, str(c.arg8)),
                [(-1, 255, -2, 65535, -3, (1 << 32) - 1, -4, (1 << 64) - 1, "text")],
            ),
            ("usdt:%:shop:sale", lambda c: cast(c.arg0, btf.s64), [100, -5, 3000000000000]),
            ("usdt:%:memory", lambda c: (c.arg0, c.arg1, c.arg2, c.arg3, c.arg4), [(7, 20, -13, -11, 20)]),
            ("usdt:%:shop:real", lambda c: c.arg1, [1]),
            ("usdt:%:shop:guarded", lambda c: c.arg0, [1]),
            ("usdt:%:*:open", lambda c: current.hook, ["usdt:%s:%s:open" % (binary, p) for p in ["shop", "bank"]]),
        ])

def test_refusals():
    check(built("markers-gcc-O2")[0], [
        ("usdt:%:shop:real", lambda c: c.arg0, "a probe has no floats"),
        ("usdt:%:shop:sale", lambda c: c.arg1, "has no ctx.arg1"),
        ("usdt:%:shop:open", lambda c: c.arg0, "the marker has no arguments"),
        ("usdt:%:open", lambda c: 0, "the providers bank and shop"),
        ("usdt:%:shop:sael", lambda c: 0, "did you mean shop:sale"),
    ])
    check(built("bare")[0], [("usdt:%:shop:sale", lambda c: 0, "has no USDT markers")])

def test_semaphore_is_raised_only_while_attached():
    binary = built("markers-gcc-O2")[0]
    for hook in ["guarded", "*"]:  # one uprobe, and a multi link where the kernel has them
        hits = maps.counter()
        traced, detached, other = [spawn([binary], capture = True) for _ in range(3)]
        link = attach("usdt:%s:shop:%s" % (binary, hook), lambda ctx: hits.add(1), pid = traced.pid)
        attach("usdt:%s:shop:%s" % (binary, hook), lambda ctx: hits.add(1), pid = detached.pid).detach()
        assert.eq([child.wait().stdout for child in [traced, detached, other]], ["1\n", "0\n", "0\n"])
        assert.eq((hits.total(), len(link.hooks)), (1, 1) if hook == "guarded" else (8, 6))
        link.detach()

def test_list():
    binary = built("markers-gcc-O2")[0]
    listing = lambda *args: run([BPFSH, "list"] + list(args), capture = True).stdout.replace(binary, "%").split("\n")[:-1]
    assert.eq(listing("usdt:" + binary), ["usdt:%:bank:open"] + ["usdt:%:shop:" + n for n in "guarded memory open real sale widths".split()])
    assert.eq(listing("-v", "usdt:%s:shop:guarded" % binary), ["usdt:%:shop:guarded", "    s64 arg0"])
    assert.contains(listing("-v", "usdt:%s:sale" % binary), "    // as at the first of its 3 sites")

def test_example():
    output = run([BPFSH, "examples/user/markers.star"] + built("shop"), capture = True).stdout
    assert.eq(output.split()[-6:], "cake 75 refund -60 tea 45".split())

def saw_it_raised(child):
    """The kernel adds one for each mapping of the marker's page, and lld makes several."""
    return child.wait().stdout != "0\n"

def test_semaphore_that_lld_left_in_a_shared_page():
    binary = built("markers-lld")[0]
    hook, hits = "usdt:%s:shop:guarded" % binary, maps.counter()
    held, detached = spawn([binary], capture = True), spawn([binary], capture = True)
    attach(hook, lambda ctx: hits["mapped"].add(), pid = held.pid)
    attach(hook, lambda ctx: hits["detached"].add(), pid = detached.pid).detach()
    assert.eq([saw_it_raised(child) for child in [held, detached]], [True, False])
    assert.eq(hits.items(), [("mapped", 1)])

def test_semaphore_that_lld_left_in_a_file_mapped_later():
    binary = built("markers-lld")[0]
    hook, hits = "usdt:%s:shop:guarded" % binary, maps.counter()
    child = spawn(["env", binary], capture = True)
    link, error = catch(lambda: attach(hook, lambda ctx: hits.add(), pid = child.pid))
    if error and not os.getenv("IN_GUEST"):  # the guests' kernels are known to allow it
        assert.contains(error.message, "does not let a probe write it")
    else:
        assert.eq((error, saw_it_raised(child), hits.total(), link.missed), (None, True, 1, 0))
