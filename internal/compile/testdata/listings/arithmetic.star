SCALE = 3

def probe(ctx):
    low = ctx.arg0 & 0xff
    return low * (SCALE + 1) + current.cpu % 2
