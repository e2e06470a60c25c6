def probe(ctx):
    if current.comm == "cat":
        counts[current.pid] += 1
