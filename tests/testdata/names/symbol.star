"""Names the addresses that names.c points at: in the probe, and after the process has ended."""

addresses = maps.stream()

def probe(ctx):
    addresses.emit(address = ctx.address)
    print(user.symbol(ctx.address))

child = spawn(["./names", "addresses"])
attach("uprobe:./names:point_at", probe, pid = child.pid)
child.wait()
print(*[user.symbol(event.address, child.pid) for event in addresses.read()])
