"""Runs a command, and makes its opens of one file fail. Try it in a guest, with bpfsh --kernel."""

options = flags(
    name = ("passwd", "the last part of the file's path"),
    error = ("EIO", "the error that open gives"),
    command = (["cat", "/etc/passwd"], "the command to run"),
)

ERROR = getattr(names.errno, options.error)
failed = maps.counter()

def on_open(ctx):
    if str(ctx.file.f_path.dentry.d_name.name) == options.name:
        failed.add(1)
        return -ERROR
    return 0

child = spawn(options.command)
attach("fmod_ret:security_file_open", on_open, pid = child.pid)
child.wait(check = False)
print("opens that failed: %d; exit status: %d" % (failed.total(), child.status))
