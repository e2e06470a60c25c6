"""Reads a function's parameters by name, and its result, with the types of the program's DWARF.

    cc -g -O2 -o shop examples/user/shop.c
    bpfsh examples/user/parameters.star ./shop
"""

shop = argv[1] if len(argv) > 1 else "./shop"
sold = maps.counter()
totals = maps.stats()

def on_sell(ctx):
    sold[ctx.order.item] += ctx.count

def on_return(ctx):
    totals.add(ctx.ret)

child = spawn([shop])
attach("uprobe:%s:sell" % shop, on_sell, pid = child.pid)
attach("uretprobe:%s:sell" % shop, on_return, pid = child.pid)
child.wait()

print(table(sorted(sold.items()), columns = ["item", "sold"]))
print("takings:", totals.total().sum, "lowest:", totals.total().min)
