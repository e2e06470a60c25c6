"""Adds up an argument of a USDT marker, which the program reaches only while it is traced.

    cc -g -O2 -o shop examples/user/shop.c
    bpfsh examples/user/markers.star ./shop
"""

shop = argv[1] if len(argv) > 1 else "./shop"
takings = maps.counter()

def on_sale(ctx):
    takings[str(ctx.arg0, limit = 16)] += ctx.arg1

child = spawn([shop])
attach("usdt:%s:shop:sale" % shop, on_sale, pid = child.pid)
child.wait()

print(table(sorted(takings.items()), columns = ["item", "takings"]))
