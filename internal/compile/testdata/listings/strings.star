def probe(ctx):
    return str(ctx.arg0, limit = 8).startswith("/tmp")
