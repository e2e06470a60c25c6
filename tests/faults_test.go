package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// busyScript holds one of everything that could be left behind, until it is
// sent a line. Then it goes on to one of the phases.
const busyScript = `
group = cgroup.create(argv[1])
child = spawn(["sleep", "1000"], cgroup = cgroup.create("inner", parent = group))
child.start()
events, counts = maps.stream(), maps.counter()
emitter = program(lambda ctx: events.emit(n = 1), "rawtracepoint")
attach("rawtracepoint:task_rename", emitter, pid = child.pid)
attach("tracepoint:syscalls:sys_enter_getuid", lambda ctx: counts.add(1), pid = child.pid)
print("child", child.pid)
run(["head", "-n", "1"], capture = True)
`

func requireRoot(t *testing.T) {
	testenv.RequireRoot(t)
}

// heldObjects returns a function that lists which of the programs and maps that
// a process holds now still exist.
func heldObjects(t *testing.T, pid int) (remaining func() []string) {
	var held [][]string
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		held = append(held, regexp.MustCompile(`(?m)^(prog|map)_id:\s*(\d+)`).FindAllStringSubmatch(string(text), -1)...)
	}
	if len(held) < 4 {
		t.Fatalf("it holds only %q", held)
	}
	return func() (left []string) {
		for _, object := range held {
			id, _ := strconv.ParseUint(object[2], 10, 32)
			var err error
			if object[1] == "prog" {
				var program *ebpf.Program
				program, err = ebpf.NewProgramFromID(ebpf.ProgramID(id))
				program.Close()
			} else {
				var m *ebpf.Map
				m, err = ebpf.NewMapFromID(ebpf.MapID(id))
				m.Close()
			}
			if err == nil {
				left = append(left, object[0])
			}
		}
		return left
	}
}

func isRunning(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// expectNothingLeft runs busyScript and then code, which end must bring to an end.
func expectNothingLeft(t *testing.T, flags []string, code string, end func(*dialogue)) {
	requireRoot(t)
	name := fmt.Sprintf("bpfsh-test-%d-%s", os.Getpid(), strings.ReplaceAll(t.Name(), "/", "-"))
	d := pipedDialogue(t, append(flags, "-e", busyScript+code, name)...)
	d.expect("child ")
	child, remaining := d.expect("\n"), heldObjects(t, d.cmd.Process.Pid)
	cgroupRemains := func() bool {
		_, err := cgroup.Open(name)
		return err == nil
	}
	if !cgroupRemains() {
		t.Fatalf("there is no cgroup %s", name)
	}
	d.send("\n")
	end(d)
	for deadline := time.Now().Add(dialoguePatience); isRunning(child) || cgroupRemains() || remaining() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%q remain; the child runs: %t; the cgroup remains: %t", remaining(), isRunning(child), cgroupRemains())
		}
	}
}

func TestSignalsLeaveNothing(t *testing.T) {
	t.Parallel()
	phases := map[string]string{
		"attach": "while True:\n  attach('rawtracepoint:sched_process_*', lambda ctx: 0, pid = child.pid).detach()\n  print('now')",
		"wait":   "events.on(lambda _: print('now'))\nemitter.run()\nwait()",
		"exit":   "events.on(lambda _: print('now') or sleep(1000))\nemitter.run()",
	}
	for phase, code := range phases {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(phase+"/"+signal.String(), func(t *testing.T) {
				expectNothingLeft(t, nil, code, func(d *dialogue) {
					d.expect("now\n")
					d.signal(signal)
					switch {
					case signal == syscall.SIGKILL:
						d.expectStatus(-1)
					case phase == "wait":
						d.expectStatus(0)
					default:
						d.expectStatus(130)
					}
				})
			})
		}
	}
}

func TestFailuresLeaveNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ memory, code, want string }{
		"callback": {"1G", "events.on(lambda event: event.n // 0)\nemitter.run()\nwait()", "floored division by zero"},
		"child":    {"1G", "run(['kill', '-SEGV', str(child.pid)])\nchild.wait()", "SEGV"},
		"memory":   {"64M", "kept = []\nwhile True: kept.append('x' * 1000000)", "more than the limit of 64 MiB"},
		"stack":    {"128M", "t = ()\nfor _ in range(1000000): t = (t,)\nwhile True: '%s' % (t,)", "too deep to print"},
	} {
		t.Run(name, func(t *testing.T) {
			expectNothingLeft(t, []string{"--max-memory", test.memory}, test.code, func(d *dialogue) {
				d.expect(test.want)
				d.expectStatus(1)
			})
		})
	}
}

func TestAReaderThatStopsReadingDoesNotBlockCleanUp(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	requireRoot(t)
	const script = `
cgroup.create(argv[1])
events = maps.stream(size = 4096)
emitter = program(lambda ctx: events.emit(n = 1), "rawtracepoint")
for _ in range(events.size): emitter.run()
def flood(_): print("x" * 10000000)
`
	for phase, code := range map[string]string{"run": "flood(0)", "exit": "events.on(flood)"} {
		t.Run(phase, func(t *testing.T) {
			t.Parallel()
			name := fmt.Sprintf("bpfsh-test-%d-unread-%s", os.Getpid(), phase)
			var stderr strings.Builder
			cmd := exec.Command(bpfsh, "-e", script+code, name)
			cmd.Stderr = &stderr
			stdout, err := cmd.StdoutPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err == nil {
				_, err = stdout.Read(make([]byte, 1))
			}
			if err != nil {
				t.Fatal(err)
			}
			_ = cmd.Process.Signal(syscall.SIGTERM) // the status tells
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || !strings.Contains(stderr.String(), "raise size=") {
				t.Errorf("ended with %v and %q, want status 130 and a warning of the loss", cmd.ProcessState, &stderr)
			}
			if output, err := exec.Command(bpfsh, "-e", "assert.true(catch(lambda: cgroup.open(argv[1]))[1])", name).CombinedOutput(); err != nil {
				t.Errorf("the cgroup remains: %s", output)
			}
		})
	}
}

func TestAGuestThatDiesEndsTheRun(t *testing.T) {
	d := pipedDialogue(t, "--kernel", testenv.Kernel(t, "6.1"), "-e", "print('up')\nsleep(1000)")
	d.expect("up\n")
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", d.cmd.Process.Pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			qemu, _ := strconv.Atoi(field)
			_ = syscall.Kill(qemu, syscall.SIGKILL) // the status tells
		}
	}
	d.expect("bpfsh: ")
	d.expectStatus(125)
}

func TestGuestCPUsGoOfflineAndOnline(t *testing.T) {
	testenv.RequireGuest(t)
	const script = `
cpu = kernel.cpus[-1]
def set_online(state): run(["sh", "-c", "echo %d > /sys/devices/system/cpu/cpu%d/online" % (state, cpu)])
def write_there(): run(["dd", "if=/dev/zero", "of=/dev/null", "bs=7", "count=10", "status=none"], cpu = cpu)

counts, calls, ring, buffers = maps.counter(), maps.counter(), maps.stream(), maps.stream(kind = "perf")
def on_write(ctx):
    if ctx.count == 7 and current.comm == "dd":
        counts.add(1)
        ring.emit(n = 1)
        buffers.emit(n = 1)

attach("tracepoint:syscalls:sys_enter_write", on_write)
attach("kprobe:vfs_write", lambda ctx: calls.add(1 if ctx.count == 7 and current.comm == "dd" else 0))
clock, elsewhere = perf.open("cpu-clock"), perf.open("cpu-clock", cpus = [0])
write_there()
set_online(0)
offline = counts.total(), len(buffers.read()), cpu in kernel.cpus, clock.read().value > 0
set_online(1)
assert.eq(offline, (10, 10, False, True))
write_there()
assert.eq((counts.total(), calls.total(), len(ring.read()), len(buffers.read()) + buffers.lost), (20, 20, 20, 10))
`
	output, err := exec.Command(bpfsh, "-e", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if strings.Contains(string(output), "warning") {
		t.Errorf("want no warning:\n%s", output)
	}
}
