"""The suites here change the whole machine, so each calls require_guest before anything else."""

def require_guest():
    if run(["test", "-e", "/run/bpfsh/bpfsh"], check = False).status != 0:
        fail("this suite changes the kernel, and runs only in a guest; use bpfsh --kernel VMLINUZ test")
