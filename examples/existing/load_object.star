"""Loads an object that clang built, sets it up, and traces a command with it."""

folder = argv[0].removesuffix("load_object.star")
obj = elf.open(folder + "writes.bpf.o")
obj.variables["min_size"].value = 100  # a const, so it is set before loading

live = obj.create()
live.maps["watched_fds"].fill("1-2", True)

for size in [10, 512]:
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=%d" % size, "count=1000", "status=none"]
    child = spawn(command)
    attach(live.programs["on_write"], pid = child.pid)  # its section names the hook
    child.wait()

print(live.maps["by_command"])
print("ignored:", live.variables["ignored"].value)
