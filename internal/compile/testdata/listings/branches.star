def clamp(n, most):
    if n > most:
        return most
    return n

def probe(ctx):
    size = 1
    if current.uid == 0 and ctx.arg1:
        size = ctx.arg0 & 0xffff
    return clamp(size, 4096)
