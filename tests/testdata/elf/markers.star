"""Runs an object that uses libbpf's usdt.bpf.h on markers with each kind of argument: markers.star FOLDER."""

FOLDER = argv[1]

os.write_file(FOLDER + "/marked.c", """
#include <sys/sdt.h>
volatile short global = -300;
int main(int argc, char **argv) {
    volatile long on_stack = 1L << 40;
    DTRACE_PROBE3(app, step, -7, argc, global);
    DTRACE_PROBE3(app, step, on_stack, (unsigned char)(argc + 254), 5);
    DTRACE_PROBE1(app, other, argc + 10);
    return 0;
}
""")
os.write_file(FOLDER + "/probe.c", """
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>
#include <bpf/usdt.bpf.h>
extern unsigned LINUX_KERNEL_VERSION __kconfig;
long seen[2][4], steps, other;

SEC("usdt/%s/marked:app:step") int BPF_USDT(step, long a, long b, long c) {
    long *row = seen[steps++ & 1];
    row[0] = a, row[1] = b, row[2] = c, row[3] = bpf_usdt_arg_cnt(ctx);
    return 0;
}

SEC("usdt") int BPF_USDT(anywhere, long a) {
    other = LINUX_KERNEL_VERSION ? a : 0;
    return 0;
}
char LICENSE[] SEC("license") = "GPL";
""" % FOLDER)

machine = run(["uname", "-m"], capture = True).stdout.strip()
run(["gcc", "-O2", "-o", FOLDER + "/marked", FOLDER + "/marked.c"])
run(
    ["clang", "-O2", "-g", "-target", "bpf", "-I/usr/include/%s-linux-gnu" % machine] +
    ["-D__TARGET_ARCH_" + {"x86_64": "x86", "aarch64": "arm64"}[machine]] +
    ["-c", FOLDER + "/probe.c", "-o", FOLDER + "/probe.o"],
)

live = elf.open(FOLDER + "/probe.o").create()
child = spawn([FOLDER + "/marked"])
attach(live.programs["step"], pid = child.pid)
attach("usdt:%s/marked:app:other" % FOLDER, live.programs["anywhere"])
child.wait()
assert.eq([list(row) for row in live.variables["seen"].value], [[-7, 1, -300, 3], [1 << 40, 255, 5, 3]])
assert.eq((live.variables["steps"].value, live.variables["other"].value), (2, 11))
