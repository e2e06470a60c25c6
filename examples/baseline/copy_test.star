"""Fails when a job's reads and writes change, by comparing them with copy_test.json.

  sudo bpfsh test examples/baseline
  sudo BLOCK=2048 bpfsh test examples/baseline   # half the block size doubles the calls
"""

BLOCK = os.getenv("BLOCK") or "4096"

def test_copy_makes_its_usual_calls():
    job = spawn([
        "dd", "if=/dev/zero", "of=/dev/null", "status=none",
        "bs=" + BLOCK, "count=1M", "iflag=count_bytes",
    ])
    calls = maps.counter()

    def on_call(ctx):
        if ctx.fd <= 1:  # not the loader's reads, which differ from one machine to the next
            calls[current.hook] += 1

    hooks = ["tracepoint:syscalls:sys_enter_read", "tracepoint:syscalls:sys_enter_write"]
    attach(hooks, on_call, pid = job.pid)
    assert.eq(job.wait().status, 0)
    assert.baseline({hook.split("_")[-1]: n for hook, n in calls.items()}, rel = 0.05)
