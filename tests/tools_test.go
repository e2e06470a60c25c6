package tests

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// toolChecks has a check for each tool, and for what several share. Those for any kernel
// trace only their own command, and need no kprobes, devices, cgroups or fixed ports.
var toolChecks = []struct {
	tool      string
	anyKernel bool
	check     func(*testing.T)
}{
	{"execsnoop", true, checkExecsnoop},
	{"opensnoop", true, checkOpensnoop},
	{"statsnoop", true, checkStatsnoop},
	{"killsnoop", true, checkKillsnoop},
	{"syscount", true, checkSyscount},
	{"runqlat", true, checkRunqlat},
	{"capable", true, checkCapable},
	{"profile", true, checkProfile},
	{"offcputime", true, checkOffcputime},
	{"cgroupstat", false, checkCgroupstat},
	{"funccount", false, checkFunccount},
	{"funclatency", false, checkFunclatency},
	{"vfsstat", false, checkVfsstat},
	{"biolatency", false, checkBiolatency},
	{"biosnoop", false, checkBiosnoop},
	{"tcpconnect", false, checkTcpconnect},
	{"tcpaccept", false, checkTcpaccept},
	{"tcplife", false, checkTcplife},
	{"tcpretrans", false, checkTcpretrans},
	{"oomkill", false, checkOomkill},
	{"idle-cpu", false, checkProfileOfIdleCPU},
	{"32-bit", true, check32BitProgram},
	{"io_uring-paths", true, checkRingPaths},
	{"io_uring-sockets", true, checkRingSockets},
	{"io_uring-quiet-accept", true, checkQuietAccept},
	{"io_uring-files", false, checkRingFiles},
}

func TestGuestTools(t *testing.T) {
	testenv.RequireGuest(t)
	// Its completions come from a timer, in the context of some other task.
	if output, err := exec.Command("modprobe", "null_blk", "irqmode=2", "completion_nsec=2000000").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, each := range toolChecks {
		t.Run(each.tool, each.check)
	}
}

func TestToolsOnThisKernel(t *testing.T) {
	testenv.Slow(t)
	testenv.RequireRoot(t)
	for _, each := range toolChecks {
		if each.anyKernel {
			t.Run(each.tool, each.check)
		}
	}
}

func TestEveryToolIsCheckedAndDocumented(t *testing.T) {
	checked := map[string]bool{}
	for _, each := range toolChecks {
		checked[each.tool] = true
	}
	manual := string(must(os.ReadFile("../docs/tools.md")))
	for line := range strings.Lines(string(must(exec.Command(bpfsh, "tool").Output()))) {
		if name := strings.Fields(line)[0]; !checked[name] || !strings.Contains(manual, "| `"+name) {
			t.Errorf("%s needs a check here and a row in docs/tools.md", name)
		}
	}
}

// hostileInJSON is hostileName once its invalid byte is spelled out.
var hostileInJSON = strings.ReplaceAll(hostileName, "\xff", `\xff`)

func checkExecsnoop(t *testing.T) {
	rows := traceWorkload(t, "execsnoop --failed", "exec")
	rows.expect(t, 4)
	shell := rows.expect(t, 1, "path", "/bin/sh", "error", nil)[0]
	grandchild := rows.expect(t, 1, "comm", "true", "argv", []any{"/bin/true", "a b", "", hostileInJSON}, "argv_bytes_cut", 0)
	grandchild.expect(t, 1, "ppid", int(shell.number("pid")))
	rows.expect(t, 1, "argv_bytes_cut", len("/bin/true long ")+5001-4096)
	rows.expect(t, 1, "path", "/nonesuch/program", "error", "ENOENT", "pid", int(shell.number("ppid")))
}

func checkOpensnoop(t *testing.T) {
	rows := traceWorkload(t, "opensnoop", "paths")
	if row := rows.expect(t, 1, "path", "/dev/zero", "mode", "rw", "error", nil)[0]; row.number("fd") < 3 {
		t.Errorf("wrong descriptor: %v", row)
	}
	rows.expect(t, 1, "path", longPath, "error", nil)
	rows.expect(t, 1, "path", "/dev/full", "mode", "w", "error", nil)
	rows.expect(t, 1, "path", hostileInJSON, "mode", "r", "error", "ENOENT", "fd", nil)
}

func TestOpensnoopShowsWhatSeccompRefuses(t *testing.T) {
	testenv.RequireRoot(t)
	stdout, _ := runTool(t, "opensnoop --failed --json", workload("refused opens"), 128+int(unix.SIGSYS))
	rows := parseJSONLines(t, stdout)
	rows.expect(t, 1, "path", "/refused", "error", "EPERM")
	rows.expect(t, 1, "path", "/fatal", "error", "ENOSYS")
}

func checkStatsnoop(t *testing.T) {
	pid, finish := startPaused(t, "pause", "paths")
	_, finishBystander := startPaused(t, "pause", "paths")
	rows := watch(t, fmt.Sprint("statsnoop --pid ", pid), func() { finishBystander(); finish() })
	rows.expect(t, 3).expect(t, 3, "pid", strconv.Itoa(pid))
	rows.expect(t, 1, "path", longPath, "call", "statfs")
	rows.expect(t, 1, "path", "/dev/zero", "call", "newfstatat", "error", "-")
	rows.expect(t, 1, "path", `/nonesuch/\x1b[31m\n\xff"<b>`, "call", "statx", "error", "ENOENT")
}

func checkKillsnoop(t *testing.T) {
	rows := traceWorkload(t, "killsnoop", "signals")
	self := int(rows.expect(t, 1, "signal", "SIGHUP", "target", 1<<30, "error", "ESRCH")[0].number("pid"))
	rows.expect(t, 1, "signal", "SIGUSR1", "target", self, "call", "kill", "error", nil)
	rows.expect(t, 1, "signal", "SIGUSR2", "target", self, "call", "pidfd_send_signal", "error", nil)
}

// The second round of calls waits until an interval has shown the first.
func checkSyscount(t *testing.T) {
	words := append([]string{"tool", "syscount", "--json", "--interval", "0.2", "--"}, workload("calls", "interrupted", "refused", "read", "calls")...)
	cmd := exec.CommandContext(t.Context(), bpfsh, words...)
	cmd.Stderr = os.Stderr
	input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
	succeed(cmd.Start())
	var rows toolRows
	for output.Scan() {
		if rows = append(rows, parseJSONLines(t, output.Text())...); len(rows.where("syscall", "getsid")) > 0 {
			input.Close()
		}
	}
	succeed(cmd.Wait())
	getsid := rows.where("syscall", "getsid")
	if len(getsid) < 2 || getsid.sum("count") != 58 || getsid.sum("errors") != 8 {
		t.Errorf("want 58 calls and 8 errors, over several intervals:\n%s", getsid)
	}
	if refused := rows.where("syscall", "getpgid"); refused.sum("count") != 3 || refused.sum("errors") != 3 {
		t.Errorf("want the 3 calls that seccomp refused, as errors:\n%s", refused)
	}
	if flock := rows.where("syscall", "flock"); flock.sum("count") != 2 || flock.sum("errors") != 0 {
		t.Errorf("want 2 calls and no error, though one was restarted:\n%s", flock)
	}
	if suspend := rows.where("syscall", "rt_sigsuspend"); suspend.sum("count") != 1 || suspend.sum("errors") != 1 {
		t.Errorf("want the call that a signal ended, as an error:\n%s", suspend)
	}
	rows.expect(t, 1, "syscall", "exit_group", "count", 1)
}

// Two shells share a CPU and never sleep, until the kernel has counted 20 turns for the first.
func checkRunqlat(t *testing.T) {
	const script = `while :; do :; done &
		read _ _ before </proc/$$/schedstat; now=$before
		while [ $((now - before)) -lt 20 ]; do read _ _ now </proc/$$/schedstat; done
		kill $!; printf '%d %d' $$ $((now - before)) >&2`
	var allowed unix.CPUSet
	succeed(unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	stdout, stderr := runTool(t, "runqlat --by-process --json", []string{"taskset", "-c", strconv.Itoa(cpu), "sh", "-c", script}, 0)
	var pid, turns int
	must(fmt.Sscan(stderr, &pid, &turns))
	rows := parseJSONLines(t, stdout)
	if waits := rows.where("pid", pid, "comm", "sh").sum("count"); waits < float64(turns) {
		t.Errorf("%v waits for %d turns:\n%s", waits, turns, rows)
	}
	rows.expect(t, len(rows.where("pid", pid))+1)
}

func checkCapable(t *testing.T) {
	rows := traceWorkload(t, "capable", "capability").expect(t, 2, "capability", "CAP_SYS_CHROOT")
	rows[:1].expect(t, 1, "result", "granted")
	rows[1:].expect(t, 1, "result", "denied")
}

// through keeps the stacks that have a frame whose name contains part.
func (rows toolRows) through(part string) toolRows {
	return slices.DeleteFunc(slices.Clone(rows), func(row toolRow) bool { return !strings.Contains(fmt.Sprint(row["frames"]), part) })
}

func checkProfile(t *testing.T) {
	folded := filepath.Join(testenv.OutputDir(t), "cpu.folded")
	rows := traceWorkload(t, "profile --top 0 --output "+folded, "spin")
	if rows.through("tests.spinWorkload").sum("samples") == 0 {
		t.Errorf("no sample in the loop:\n%s", rows)
	}
	saved := 0
	for line := range strings.Lines(string(must(os.ReadFile(folded)))) {
		saved += must(strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):])))
	}
	if float64(saved) != rows.sum("samples") {
		t.Errorf("saved %d samples, and printed %v", saved, rows.sum("samples"))
	}
}

// Packets from CPU 0 are steered to an idle CPU, until an interval has a sample of its work on them.
func checkProfileOfIdleCPU(t *testing.T) {
	var allowed unix.CPUSet
	succeed(unix.SchedGetaffinity(0, &allowed))
	idle := 1
	for !allowed.IsSet(idle) {
		idle++
	}
	const steering = "/sys/class/net/lo/queues/rx-0/rps_cpus"
	succeed(os.WriteFile(steering, fmt.Appendf(nil, "%x", 1<<idle), 0))
	defer func() { succeed(os.WriteFile(steering, []byte("0"), 0)) }()
	start := func(words ...string) *bufio.Scanner {
		cmd := exec.CommandContext(t.Context(), "taskset", append([]string{"-c", "0"}, words...)...)
		output := bufio.NewScanner(must(cmd.StdoutPipe()))
		succeed(cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
		return output
	}
	output := start(bpfsh, "tool", "profile", "--json", "--top", "0", "--hz", "499", "--interval", "0.5", "--duration", "120")
	start(workload("flood")...)
	for output.Scan() {
		if len(parseJSONLines(t, output.Text()).where("comm", fmt.Sprint("swapper/", idle)).through("net_rx_action")) > 0 {
			return
		}
	}
	t.Error("no sample of the idle CPU's work")
}

func checkOffcputime(t *testing.T) {
	rows := traceWorkload(t, "offcputime --top 0 --blocked", "sleep")
	// The kernel never ends a sleep early, but the thread is still on the CPU for a part of each.
	if ns := rows.through("tests.sleepWorkload").through("nanosleep").sum("ns"); ns < 100e6 {
		t.Errorf("found %v ns of 10 sleeps of 20 ms:\n%s", ns, rows)
	}
}

func checkCgroupstat(t *testing.T) {
	// Some kernels give a warning about times, which is no loss.
	stdout, _ := runTool(t, "cgroupstat --events page-faults,cpu-clock --interval 0.2 --json", workload("touch"), 0)
	rows := parseJSONLines(t, stdout)
	if faults := rows.sum("page-faults"); faults < touchedPages || faults >= 2*touchedPages || rows.sum("cpu-clock") == 0 {
		t.Errorf("want the faults of %d pages and of start-up, and some CPU time:\n%s", touchedPages, rows)
	}
}

func checkFunccount(t *testing.T) {
	rows := traceWorkload(t, "funccount vfs_rename vfs_mkdi? tracepoint:syscalls:sys_enter_getsid", "files", "calls")
	rows.expect(t, 3)
	rows.expect(t, 1, "hook", "kprobe:vfs_rename", "count", 3)
	rows.expect(t, 1, "hook", "kprobe:vfs_mkdir", "count", 1)
	rows.expect(t, 1, "hook", "tracepoint:syscalls:sys_enter_getsid", "count", 29)
}

func checkFunclatency(t *testing.T) {
	rows := traceWorkload(t, "funclatency vfs_rename vfs_mkdir kprobe:vfs_mkdir", "files")
	rows.expect(t, 2, "unit", "ns")
	rows.expect(t, 1, "function", "vfs_rename", "count", 3)
	rows.expect(t, 1, "function", "vfs_mkdir", "count", 1)
}

func checkVfsstat(t *testing.T) {
	// The same operations, on tmpfs and then on overlayfs, which repeats each on a layer.
	succeed(exec.Command("modprobe", "overlay").Run())
	makeCgroup(t, "/vfsstat")
	plain, finishPlain := startPaused(t, "pause", "files", "unnamed")
	layered, finishLayered := startPaused(t, "overlay", "pause", "files")
	for _, pid := range []int{plain, layered} {
		succeed(os.WriteFile("/sys/fs/cgroup/vfsstat/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
	}
	rows := watch(t, "vfsstat --interval 1000 --cgroup /vfsstat", func() { finishPlain(); finishLayered() })
	rows.expect(t, 1, "fsync", "6", "open", "7", "create", "6", "unlink", "6", "rename", "6", "mkdir", "2", "rmdir", "2", "write", "12")
}

func checkBiolatency(t *testing.T) {
	rows := traceWorkload(t, "biolatency --disk "+toolDisk, "disk")
	rows.expect(t, 2, "disk", "nullb0", "unit", "us")
	rows.expect(t, 1, "op", "write", "count", 5)
	if read := rows.expect(t, 1, "op", "read", "count", 3)[0]; read.number("min") < 2000 {
		t.Errorf("the device takes at least 2 ms: %v", read)
	}
}

func checkBiosnoop(t *testing.T) {
	pid, finish := startPaused(t, "pause", "disk")
	_, finishBystander := startPaused(t, "pause", "disk")
	rows := watch(t, fmt.Sprint("biosnoop --pid ", pid), func() { finishBystander(); finish() })
	rows.expect(t, 8).expect(t, 8, "pid", strconv.Itoa(pid), "disk", "nullb0", "result", "ok")
	rows.expect(t, 5, "op", "write", "sector", "16", "bytes", "8192")
	rows.expect(t, 3, "op", "read", "sector", "80", "bytes", "4096")

	// Most of these are held back, and then submitted by a kernel thread.
	succeed(os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+io"), 0))
	device := strings.TrimSpace(string(must(os.ReadFile("/sys/block/nullb0/dev"))))
	makeCgroup(t, "/throttled", "io.max", device+" riops=10 wiops=10")
	pid, finish = startPaused(t, "pause", "disk")
	_, finishBystander = startPaused(t, "pause", "disk")
	succeed(os.WriteFile("/sys/fs/cgroup/throttled/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
	rows = watch(t, "biosnoop --cgroup /throttled --disk "+toolDisk, func() { finishBystander(); finish() })
	rows.expect(t, 8).expect(t, 8, "pid", strconv.Itoa(pid)).expect(t, 5, "op", "write")

	// One kernel thread releases the requests of both processes, and splits the large one.
	pid, finish = startPaused(t, "pause", "disk", "large write")
	bystander, finishBystander := startPaused(t, "pause", "disk")
	for _, each := range []int{pid, bystander} {
		succeed(os.WriteFile("/sys/fs/cgroup/throttled/cgroup.procs", []byte(strconv.Itoa(each)), 0))
	}
	rows = watch(t, fmt.Sprint("biosnoop --pid ", pid), func() { finishBystander(); finish() })
	written := 0
	for _, row := range rows.expect(t, len(rows), "pid", strconv.Itoa(pid)).where("op", "write") {
		written += must(strconv.Atoi(row["bytes"].(string)))
	}
	if rows.expect(t, 3, "op", "read"); written != 5*8192+1<<20 {
		t.Errorf("%d bytes written in:\n%s", written, rows)
	}
}

func checkTcpconnect(t *testing.T) {
	rows := traceWorkload(t, "tcpconnect", "connect").expect(t, 3)
	rows.expect(t, 1, "laddr", "127.0.0.1", "raddr", "127.0.0.1", "rport", toolPort)
	rows.expect(t, 1, "laddr", "::1", "raddr", "::1", "rport", toolPort)
	rows.expect(t, 1, "rport", closedPort)
}

// This one traces the whole system.
func checkTcpaccept(t *testing.T) {
	pid, finish := startPaused(t, "pause", "connect", "multipath")
	rows := watch(t, fmt.Sprint("tcpaccept --port ", toolPort), finish).expect(t, 3)
	rows.expect(t, 3, "pid", strconv.Itoa(pid), "lport", strconv.Itoa(toolPort))
	rows.expect(t, 2, "raddr", "127.0.0.1")
	rows.expect(t, 1, "raddr", "::1")
}

func checkTcplife(t *testing.T) {
	pid, finish := startPaused(t, "pause", "connect", "outage", "fastopen")
	_, finishBystander := startPaused(t, "pause", "connect")
	makeCgroup(t, "/tcplife")
	makeCgroup(t, "/tcplife/inner", "cgroup.procs", strconv.Itoa(pid))
	rows := watch(t, "tcplife --cgroup /tcplife", func() { finishBystander(); finish() })
	rows.expect(t, 7).expect(t, 7, "pid", strconv.Itoa(pid))
	rows.expect(t, 1, "rport", strconv.Itoa(toolPort), "sent", "700", "received", "0")
	rows.expect(t, 1, "lport", strconv.Itoa(toolPort), "sent", "0", "received", "700")
	rows.expect(t, 1, "lport", strconv.Itoa(toolPort), "sent", "9", "received", "40")
	for _, address := range []string{"127.0.0.1", "::1"} {
		rows.expect(t, 1, "raddr", address, "rport", strconv.Itoa(toolPort), "sent", "1000", "received", "30")
		rows.expect(t, 1, "laddr", address, "lport", strconv.Itoa(toolPort), "sent", "30", "received", "1000")
	}
}

func checkTcpretrans(t *testing.T) {
	stdout, kernelsCount := runTool(t, "tcpretrans --json", workload("pair", "retransmit"), 0)
	count, err := strconv.Atoi(kernelsCount)
	if err != nil {
		t.Fatal(err)
	}
	parseJSONLines(t, stdout).expect(t, count, "raddr", "127.0.0.1", "rport", toolPort, "state", "ESTABLISHED", "segments", 1)

	// A socket from before the start belongs to the process that holds it.
	pid, finish := startPaused(t, "pair", "pause", "retransmit")
	rows := watch(t, "tcpretrans", finish)
	rows.expect(t, max(len(rows), 1), "pid", strconv.Itoa(pid), "rport", strconv.Itoa(toolPort))

	// A process that joins the cgroup later takes its socket as it writes.
	makeCgroup(t, "/later")
	pid, finish = startPaused(t, "pair", "pause", "retransmit")
	rows = watch(t, "tcpretrans --cgroup /later", func() {
		succeed(os.WriteFile("/sys/fs/cgroup/later/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
		finish()
	})
	rows.expect(t, max(len(rows), 1), "pid", strconv.Itoa(pid), "rport", strconv.Itoa(toolPort))
}

func checkOomkill(t *testing.T) {
	succeed(os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+memory"), 0))
	makeCgroup(t, "/small", "memory.max", "32M")
	const killed = 128 + 9
	stdout, _ := runTool(t, "oomkill --json --cgroup /small", workload("hog"), killed)
	row := parseJSONLines(t, stdout).expect(t, 1).expect(t, 1, "comm", "hog", "score_adj", 0)[0]
	if row["pid"] != row["trigger_pid"] || row.number("rss_kib") < 16<<10 || row.number("rss_kib") > 64<<10 {
		t.Errorf("want a process of about 32 MiB that ended itself: %v", row)
	}
}

// The command waits for the first line, which a long interval would hold back.
func TestToolHoldsFewEvents(t *testing.T) {
	testenv.RequireRoot(t)
	const script = `i=0; while [ $i -lt 5000 ]; do true </dev/zero; i=$((i + 1)); done; read _; true`
	cmd := exec.CommandContext(t.Context(), bpfsh, "tool", "opensnoop", "--json", "--interval", "100000", "--", "sh", "-c", script)
	input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
	succeed(cmd.Start())
	var rows toolRows
	for output.Scan() {
		input.Close()
		rows = append(rows, parseJSONLines(t, output.Text())...)
	}
	succeed(cmd.Wait())
	rows.expect(t, 5000, "path", "/dev/zero")
}

// The command stops the tool while it makes more events than fit in the buffer.
func TestToolCountsWhatItLoses(t *testing.T) {
	testenv.RequireRoot(t)
	const script = `kill -STOP $PPID; i=0; while [ $i -lt 25000 ]; do true </dev/zero; i=$((i + 1)); done; kill -CONT $PPID`
	stdout, stderr := runTool(t, "opensnoop", []string{"sh", "-c", script}, 0)
	var lost int
	if _, err := fmt.Sscanf(stderr, "warning: %d events were lost", &lost); err != nil || lost+strings.Count(stdout, "/dev/zero") != 25000 {
		t.Errorf("printed %d of 25000, and: %s", strings.Count(stdout, "/dev/zero"), stderr)
	}
}
