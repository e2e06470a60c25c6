def probe(ctx):
    bits = 0
    for i in range(ctx.arg0 & 63):
        if i == ctx.arg1:
            break
        bits |= i
    return bits
