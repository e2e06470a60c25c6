"""Busy programs to profile. Each starts processes with `launch`, and returns the busy one's pid."""

load("common.star", "output")

def _wait_until(ready, what):
    for _ in range(300):
        if ready():
            return
        sleep(0.1)
    fail(what + " did not start")

def _succeeds(argv):
    return run(argv, capture = True, check = False).status == 0

def redis(launch, folder):
    socket = folder + "/redis.socket"
    settings = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", folder]
    server = launch(["redis-server"] + settings)
    _wait_until(lambda: _succeeds(["redis-cli", "-s", socket, "ping"]), "Redis")
    requests = ["-r", "10000", "-P", "32", "-n", "2000000000", "zadd", "scores"]
    requests += ["__rand_int__", "player:__rand_int__"]
    launch(["redis-benchmark", "-s", socket, "-q"] + requests)
    return server.pid

def postgresql(launch, folder):
    programs = os.glob("/usr/lib/postgresql/*/bin")[-1]
    home = folder + "/postgresql"
    run(["install", "-d", "-o", "postgres", home])

    def command(name, *args):
        as_user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        settings = ["env", "-i", "-C", home, "PGDATA=data", "PGHOST=" + home]
        return as_user + settings + [programs + "/" + name] + list(args)

    def client_backend():
        query = "select pid from pg_stat_activity where query like 'SELECT abalance%'"
        return output(*command("psql", "-Atc", query))

    output(*command("initdb", "--no-sync"))
    launch(command("postgres", "-F", "-k", home, "-c", "listen_addresses="))
    _wait_until(lambda: _succeeds(command("pg_isready")), "PostgreSQL")
    output(*command("pgbench", "--initialize"))
    launch(command("pgbench", "--select-only", "--time", "3600"))
    _wait_until(client_backend, "pgbench")
    return int(client_backend())

PYTHON_PROGRAM = """
import json, re, sys, time
def parse(text): return [re.findall("[a-z]+", row["name"]) for row in json.loads(text)]
def render(rows): return json.dumps([{"name": "row %d" % n, "n": n} for n in range(rows)])
while True:
    sorted(parse(render(200)), key=len)
    if sys.argv[1:]: time.sleep(float(sys.argv[1]))
"""

def python(launch, folder, pause = []):
    return launch(["/usr/bin/python3", "-c", PYTHON_PROGRAM] + pause).pid
