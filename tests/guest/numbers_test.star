"""Compiled probes that need kprobes, modules or a machine of their own."""

load("guard.star", "require_guest")

require_guest()

def test_a_modules_function_is_typed_by_its_btf():
    run(["modprobe", "loop"])
    opened = maps.counter()

    def probe(ctx):
        device = ctx.disk if hasattr(ctx, "disk") else ctx.bdev.bd_disk
        opened[cast(device.private_data, btf.pointer(btf.module("loop")["struct loop_device"])).lo_number] += 1

    attach("kprobe:lo_release", probe)
    run(["dd", "if=/dev/loop3", "count=0", "status=none"])
    assert.eq(opened.items(), [(3, 1)])
