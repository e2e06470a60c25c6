def probe(ctx):
    return str(ctx.arg0, 8).startswith("/tmp")
