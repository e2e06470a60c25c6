package tests

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestQueuedRecordsAreDeliveredOrCounted(t *testing.T) {
	t.Parallel()
	needsBPF(t)
	const start = `
events = maps.stream(kind = argv[1])
emitter = program(lambda ctx: events.emit(n = ctx.arg0), "rawtracepoint")
for n in range(10): emitter.run(args = [n])
def after_three(end): events.on(lambda event: print("got") or event.n < 2 or end())
def interrupt(): run(["sh", "-c", "kill -HUP $PPID; exec sleep 600"])
`
	for name, test := range map[string]struct {
		code              string
		delivered, status int
	}{
		"no callback":       {"pass", 0, 0},
		"close":             {"events.close()", 0, 0},
		"close in callback": {"after_three(events.close)", 3, 0},
		"error in callback": {"after_three(lambda: 1 // 0)", 3, 1},
		"error in a wait":   {"after_three(lambda: 1 // 0); sleep(0.01)", 3, 1},
		"exit in a wait":    {"after_three(lambda: exit(7)); sleep(0.01)", 3, 7},
		"caught error":      {"events.on(lambda event: print('got') or 1 // event.n); catch(lambda: sleep(0.01))", 10, 0},
		"signal":            {"after_three(interrupt); wait()", 3, 130},
		"all delivered":     {"after_three(lambda: None)", 10, 0},
	} {
		for _, kind := range []string{"ringbuf", "perf"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				cmd := exec.Command(bpfsh, "-e", start+test.code, kind)
				output, _ := cmd.CombinedOutput()
				delivered := len(regexp.MustCompile(`(?m)^got$`).FindAll(output, -1))
				counted := strings.Contains(string(output), fmt.Sprintf("ended with %d records still queued", 10-delivered))
				if delivered != test.delivered || counted != (delivered < 10) || cmd.ProcessState.ExitCode() != test.status {
					t.Errorf("ended with %v, want status %d, %d delivered and the rest counted:\n%s", cmd.ProcessState, test.status, test.delivered, output)
				}
			})
		}
	}
}

func TestLinesOfProbesAreCountedWhenTheRunIsEnded(t *testing.T) {
	needsBPF(t)
	const script = `
printer = program(lambda ctx: print("line"), "rawtracepoint")
for _ in range(10): printer.run()
print("ready")
while True: pass
`
	d := pipedDialogue(t, "-e", script)
	d.expect("ready\n")
	d.signal(syscall.SIGTERM)
	d.expect("the output of probes ended with 10 records still queued")
	d.expectStatus(130)
}

func TestAFullRingOfAssemblyIsWarnedOf(t *testing.T) {
	t.Parallel()
	needsBPF(t)
	const script = `
events = maps.stream(btf.u64, size = 4096)
emitter = program([
    asm.stx(R10, -8, 7), asm.map(R1, events), asm.mov(R2, R10), asm.add(R2, -8), asm.mov(R3, 8), asm.mov(R4, 0),
    asm.call("ringbuf_output"), asm.mov(R0, 0), asm.exit(),
], "rawtracepoint")
for _ in range(events.size // 16 + int(argv[1])): emitter.run()
events.read()
`
	for extra, full := range map[string]bool{"-2": false, "0": true} {
		output, err := exec.Command(bpfsh, "-e", script, "--", extra).CombinedOutput()
		if err != nil || strings.Contains(string(output), "was full") != full {
			t.Errorf("with %s more records than fit: %v, %q", extra, err, output)
		}
	}
}
