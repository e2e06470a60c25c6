"""The types of a module, which this loads."""

load("guard.star", "require_guest")

require_guest()

def test_module_types():
    run(["modprobe", "tun"])
    tun = btf.module("tun")
    header = tun["struct tun_pi"]
    assert.eq((header.size, header.offsetof("proto")), (4, 2))
    assert.eq(tun["struct list_head"], btf.kernel["struct list_head"])
    assert.eq(btf.kernel["func tun_chr_open"], tun["tun_chr_open"])
    assert.eq(btf.parse(tun.marshal(), base = btf.kernel)["tun_pi"], header)
    assert.fails(lambda: btf.parse(tun.marshal()), "base")
    assert.fails(tun.verify, "split BTF")
