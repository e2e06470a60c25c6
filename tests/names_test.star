"""Names for the kernel's numbers, and byte order."""

load("@bpfsh/net.star", "htonl", "ntohs")

def test_names_and_numbers_agree():
    assert.eq([names.errno(n) for n in (2, -2, 95, -512, 0, 1 << 70)], ["ENOENT", "ENOENT", "EOPNOTSUPP", "ERESTARTSYS", None, None])
    assert.eq([names.signal(n) for n in (9, 34, 0, -9)], ["SIGKILL", "SIG34", None, None])
    assert.eq([names.capability(n) for n in (0, 40, 64)], ["CAP_CHOWN", "CAP_CHECKPOINT_RESTORE", None])
    assert.eq([names.errno(n) for n in (-517, 520, 529)], ["EPROBE_DEFER", None, "EIOCBQUEUED"])
    assert.eq((names.syscall32(5), names.syscall32.stat64), ("open", 195))
    assert.eq(names.syscall(names.syscall.openat), "openat")
    assert.fails(lambda: names.errno.ENOSUCH, "ENOSUCH")
    assert.fails(lambda: names.errno("ENOENT"), "want int")

def test_system_call_numbers_are_the_kernels():
    seen = maps.counter()
    child = spawn(["uname"], capture = True)
    attach("tracepoint:syscalls:sys_enter_newuname", lambda ctx: seen[ctx.__syscall_nr == names.syscall.uname].add(1), pid = child.pid)
    child.wait()
    assert.eq(seen.keys(), [True])

def test_addresses():
    assert.eq(names.ip(b"\x0a\x00\x00\x01"), "10.0.0.1")
    assert.eq(names.ip(htonl(0x0a000001)), "10.0.0.1")
    assert.eq(names.ip(b"\x20\x01\x0d\xb8" + b"\0" * 11 + b"\x01"), "2001:db8::1")
    assert.fails(lambda: names.ip(b"abc"), "want 4 or 16")
    assert.fails(lambda: names.ip(-1), "unsigned 32-bit")

def test_byte_order_is_the_same_in_a_probe():
    swapped = maps.stream()
    program(lambda ctx: swapped.emit(short = ntohs(ctx.arg0), long = htonl(ctx.arg1)), "rawtracepoint").run(args = [0x12f4, 0x123456f8])
    got = swapped.read()[0]
    assert.eq((got.short, got.long), (0xf412, 0xf8563412))
    assert.eq((ntohs(0x12f4), htonl(0x123456f8)), (0xf412, 0xf8563412))
