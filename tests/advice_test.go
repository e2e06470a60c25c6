package tests

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestHabitsFromElsewhereGetAdvice(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]string{
		`print(comm)`:                          "write current.comm",
		`def probe(ctx): return arg2`:          "write ctx.arg2",
		`attach("BEGIN", lambda: 0)`:           "top level runs first",
		`attach("END", lambda: 0)`:             "after wait()",
		`attach("interval:s:1", lambda: 0)`:    "every(1)",
		`BEGIN { printf("x"); }`:               "top level runs first",
		`END { printf("x"); }`:                 "after wait()",
		`interval:s:1 { exit(); }`:             "every(1)",
		`kprobe:vfs_read { @ = count(); }`:     "looks like bpftrace",
		`print(f"{1}")`:                        "no f-strings",
		`x = f'{1}'`:                           "no f-strings",
		`x = lambda task: task.se.load.weight`: `member as ["load"]`,
		`x = lambda ctx: ctx.from`:             `member as ["from"]`,
		`x = lambda task: task->pid`:           "with a dot",
		`import os`:                            "no import",
		`help("kr")`:                           "ctx.elapsed",
		`help("kprobe:vfs_read")`:              "kprobe:FUNC",
		`help(bpf.d_path)`:                     "bpf.d_path(path, buf, sz)",
		`bpf.get_prandom_u32()`:                "probe",
		`program(lambda ctx: cast(ctx, btf.pointer(btf.u64)), "kprobe")`: "ctx.regs",
	} {
		if output, _ := exec.Command(bpfsh, "-e", code).CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("%s: want %q in:\n%s", code, want, output)
		}
	}
	if output, _ := exec.Command(bpfsh, "-e", `print("a.load", 1 2)`).CombinedOutput(); strings.Contains(string(output), "keyword") {
		t.Errorf("advice for another error:\n%s", output)
	}
}

func TestARefusedHelperSaysWhoMayCallIt(t *testing.T) {
	testenv.RequireRoot(t)
	t.Parallel()
	for call, want := range map[string]string{"d_path(0, 0, 0)": "iter, lsm", "get_func_ip(ctx)": "kprobe", "xdp_adjust_head(ctx, 0)": "xdp"} {
		cmd := exec.Command(bpfsh, "-e", "program(lambda ctx: bpf."+call+`, "rawtracepoint")`)
		output, _ := cmd.CombinedOutput()
		if !strings.Contains(string(output), "which is for "+want) || strings.Contains(string(output), "another kernel") || cmd.ProcessState.ExitCode() != 1 {
			t.Errorf("%s: status %d:\n%s", call, cmd.ProcessState.ExitCode(), output)
		}
	}
}
