package tests

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// The 6.12 guest has CPUs 0 and 2, so this also fills and remakes a gap among them.
func TestGuestPerfStreamsFollowCPUs(t *testing.T) {
	testenv.RequireGuest(t)
	const script = `
compiled, recorder = maps.stream(kind = "perf"), maps.stream(overwrite = True)
by_hand = maps.stream(btf.s64, kind = "perf")
def note(ctx):
    compiled.emit(ctx.arg0)
    recorder.emit(ctx.arg0)
programs = [program(note, "rawtracepoint"), program([
    asm.ldx(R6, R1, 0), asm.stx(R10, -8, R6), asm.map(R2, by_hand), asm.mov32(R3, -1), asm.mov(R4, R10), asm.add(R4, -8),
    asm.mov(R5, 8), asm.call("perf_event_output"), asm.mov(R0, 0), asm.exit(),
], "rawtracepoint")]

sent, got = [], [[], [], []]
def send_everywhere():
    for cpu in kernel.cpus * 2:
        for prog in programs:
            prog.run([len(sent)], cpu = cpu)
        sent.append(len(sent))
def read():
    for records, stream in zip(got, [compiled, recorder, by_hand]):
        records.extend(stream.read())

last = kernel.cpus[-1]
changes = [(last, 0), (last, 1)]
if 1 not in kernel.cpus:
    changes += [(1, 1), (1, 0)]
send_everywhere()
for cpu, state in changes:
    run(["sh", "-c", "echo %d > /sys/devices/system/cpu/cpu%d/online" % (state, cpu)])
    if state:
        read()  # which waits for the new buffers, and gives what the old ones held
    send_everywhere()
read()
assert.eq(got, [sent] * 3)
assert.eq((compiled.lost, recorder.lost, recorder.overwritten, by_hand.lost), (0, 0, 0, 0))
`
	output, err := exec.Command(bpfsh, "-e", script).CombinedOutput()
	if err != nil || strings.Count(string(output), "warning") != 1 || !strings.Contains(string(output), "had no buffer on a CPU for a moment") {
		t.Errorf("%v; want one warning, of the stream that assembly fills:\n%s", err, output)
	}
}

func TestGuestFlightRecorderExample(t *testing.T) {
	testenv.RequireGuest(t)
	output, err := exec.Command(bpfsh, "../examples/flight_recorder.star", "--syscall", "clock_nanosleep", "--events", "100000", "--", "sleep", "0.05").CombinedOutput()
	for _, want := range []string{`clock_nanosleep in sleep \(\d+\) took`, `sleep +switches to`, `wakes +sleep`} {
		if err != nil || !regexp.MustCompile(want).Match(output) {
			t.Errorf("%v; want %s in:\n%s", err, want, output)
		}
	}
}
