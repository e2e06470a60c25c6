"""Runs one generated function in the interpreter and in the kernel.

They must agree, unless a result went beyond 64 signed bits and the kernel counted an error.
"""

out = maps.hash(key = btf.s64, value = btf.s64, max_entries = 128)
memory = maps.hash(key = btf.s64, value = btf.s64, max_entries = 8)

large = []  # the results of this run that were beyond 64 signed bits

def is_large(n):
    return n < -(1 << 63) or n >= 1 << 63

def result_of(n):
    if abs(n) >> 500:
        fail("out of range")
    if is_large(n):
        large.append(n)
    return n

def masked(n):
    """An & excuses an overflow, even where its result turns out to need more bits."""
    if large and is_large(n):
        fail("out of range")
    return result_of(n)

def compare(plain, checked, inputs):
    """Returns the outcome for each row of inputs, and fails on a difference."""

    def probe(ctx):
        signed = [cast(ctx.arg1, btf.s64), cast(ctx.arg2, btf.s64), cast(ctx.arg3, btf.s32)]
        out[0] = plain(out, memory, ctx.arg0, signed[0], signed[1], signed[2], cast(ctx.arg4, btf.u32))

    prog, refusal = catch(lambda: program(probe, "rawtracepoint"))
    if refusal:
        # A mistake in constants alone is found when the probe is compiled.
        for mistake in ("by zero", "negative shift count", "out of range", "does not fit", "cannot share one 64-bit"):
            if mistake in refusal.message and "index" not in refusal.message:
                return ["refused"]
        fail(refusal.message)
    return [compare_run(prog, checked, row) for row in inputs]

def compare_run(prog, checked, row):
    want, want_memory = {}, {}
    large.clear()
    result, error = catch(lambda: checked(want, want_memory, *row))

    # The interpreter takes no shift count beyond 32 bits.
    if error and error.message.endswith("out of range"):
        return "out of range"
    if not error:
        want[0] = result
    elif "by zero" not in error.message and "negative shift count" not in error.message:
        fail(error.message)

    out.clear()
    memory.clear()
    faults = sum(prog.errors.values())
    prog.run(args = list(row))
    got = (dict(out.items()), dict(memory.items()), sum(prog.errors.values()) - faults)
    if got == (want, want_memory, 1 if error else 0):
        return "both stopped" if error else "agreed past 64 bits" if large else "agreed"
    if large and got[2] > 0:
        return "overflow counted"
    fail("for", row, "the kernel gave", got, prog.errors, "and the interpreter", want, want_memory, error)
