package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A replDialogue is the REPL on a pseudo-terminal.
type replDialogue struct {
	*dialogue
	tty   *os.File
	mode  unix.Termios
	state string // $XDG_STATE_HOME
}

func openREPL(t *testing.T, state, term string, args ...string) *replDialogue {
	master, tty, err := pty.Open()
	if err != nil {
		t.Skip("no pseudo-terminals:", err)
	}
	t.Cleanup(func() { tty.Close() })
	if err := pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 120}); err != nil {
		t.Fatal(err)
	}
	r := &replDialogue{tty: tty, state: state}
	r.mode = r.currentMode(t)
	cmd := exec.Command(bpfsh, args...)
	cmd.Env = append(os.Environ(), "TERM="+term, "XDG_STATE_HOME="+state)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	r.dialogue = newDialogue(t, cmd, master, master)
	r.expect(">>> ")
	return r
}

func startREPL(t *testing.T, args ...string) *replDialogue {
	t.Parallel()
	return openREPL(t, t.TempDir(), "xterm", args...)
}

func (r *replDialogue) currentMode(t *testing.T) unix.Termios {
	mode, err := unix.IoctlGetTermios(int(r.tty.Fd()), unix.TCGETS)
	if err != nil {
		t.Fatal(err)
	}
	return *mode
}

// enter sends keys, and waits for a line of output and then the next prompt.
func (r *replDialogue) enter(keys, line string) {
	r.t.Helper()
	r.send(keys)
	r.expect(line + "\r\n")
	r.expect(">>> ")
}

func TestREPLBlocksAndPastes(t *testing.T) {
	r := startREPL(t)
	r.send("def f():\r")
	r.expect("... ")
	r.send("\treturn n * 7\r")
	r.expect("... ")
	r.send("\r")
	r.expect(">>> ")
	r.enter("n = 6; f()\r", "42")
	r.enter("_ + 1\r", "43")
	r.enter("def g():\r\n\tx = 40\r\n\r\n\treturn x + 4\r\ng()\r\n", "44")
	r.enter("\x1b[200~def h():\r\tx = 'a\tb'\r\r\treturn x\t# why\rh()\r\x1b[201~", `"a\tb"`)
	r.enter("printf('%d', 9 * 5)\r", "45")
}

func TestREPLKeepsAnEnterTypedAhead(t *testing.T) {
	gate := filepath.Join(t.TempDir(), "gate")
	if err := unix.Mkfifo(gate, 0o600); err != nil {
		t.Fatal(err)
	}
	r := startREPL(t)
	r.send("print(6 * 7); done = run(['cat', '" + gate + "'])\r")
	r.expect("42\r\n")
	r.send("\r")
	r.expect("\r\n") // the echo
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.expect(">>> ")
	r.expect("\r\n")
	r.expect(">>> ")
}

func TestREPLCtrlCKeepsTheSession(t *testing.T) {
	r := startREPL(t, "-i", "-e", "kept = spawn(['true'])")
	for _, statement := range []string{"sleep(1000)", "[0 for x in range(1 << 60) if False]"} {
		r.send("print(6 * 7); " + statement + "\r")
		r.expect("42\r\n")
		r.send("\x03")
		r.expect("interrupted")
		r.expect(">>> ")
	}
	r.send("def abandoned(\r")
	r.expect("... ")
	r.send("\x03")
	r.expect(">>> ")
	r.enter("kept.wait().status + 77\r", "77")
}

func TestREPLCompletes(t *testing.T) {
	r := startREPL(t, "-i", "-e", "a_long_name = 'abc'")
	r.enter("a_lo\t.upp\t()\r", `"ABC"`)
}

func TestREPLCompletesAKernelPointersMembers(t *testing.T) {
	needsBPF(t)
	r := startREPL(t, "-i", "-e", `found = maps.stream()
program(lambda: found.emit(task = current.task.group_leader), "rawtracepoint").run()
task = cast(found.read()[0].task, btf.pointer(btf.kernel["struct task_struct"]))`)
	r.enter("task.group_lea\t.thread_pi\t.numbers[0].nr == task.pid\r", "True")
	r.enter("task.thread_pid.numbers[0].ns.child_reap\t == 0\r", "False")
	r.enter("task.fs.root\r", "}")
}

func TestREPLGivesChildrenTheTerminal(t *testing.T) {
	r := startREPL(t)
	r.send("r = run(['sh', '-c', 'test -t 1 && echo $((6 * 7)) && read x && echo got $x'])\r")
	r.expect("42\r\n")
	if mode := r.currentMode(t); mode != r.mode {
		t.Errorf("the child's terminal is %+v, want %+v", mode, r.mode)
	}
	r.enter("keys\r", "got keys")
}

func TestREPLKeepsPrivateHistory(t *testing.T) {
	r := startREPL(t)
	r.enter("6 * 7\r", "42")
	r.signal(syscall.SIGKILL)
	info, err := os.Stat(filepath.Join(r.state, "bpfsh", "history"))
	if err != nil || info.Mode() != 0o600 {
		t.Fatalf("the history file is %v: %v", info, err)
	}
	openREPL(t, r.state, "xterm").enter("\x1b[A\r", "42")
}

func TestREPLOnADumbTerminal(t *testing.T) {
	t.Parallel()
	r := openREPL(t, t.TempDir(), "dumb")
	r.send("6 * 7\n")
	if before := r.expect("42\r\n>>> "); strings.Contains(before, "\x1b") {
		t.Errorf("got escape codes in %q", before)
	}
	r.send("\x04")
	r.expectStatus(0)
}

func TestREPLRestoresTheTerminal(t *testing.T) {
	for name, test := range map[string]struct {
		keys   string
		signal os.Signal
		args   []string
		status int
	}{
		"Ctrl-D":   {keys: "1 // 0\r\x04"},
		"exit":     {keys: "exit(5)\r", status: 5},
		"SIGTERM":  {signal: syscall.SIGTERM, status: 130},
		"SIGHUP":   {signal: syscall.SIGHUP, status: 130},
		"SIGQUIT":  {signal: syscall.SIGQUIT, status: 130},
		"time-out": {args: []string{"--timeout", "3s"}, status: 124},
	} {
		t.Run(name, func(t *testing.T) {
			r := startREPL(t, test.args...)
			if r.send(test.keys); test.signal != nil {
				r.signal(test.signal)
			}
			r.expect("\x1b[?2004l")
			r.expectStatus(test.status)
			if mode := r.currentMode(t); mode != r.mode {
				t.Errorf("the terminal is left as %+v, want %+v", mode, r.mode)
			}
		})
	}
}

// needsBPF skips a test unless bpfsh can load a program here.
func needsBPF(t *testing.T) {
	probe := exec.Command(bpfsh, "-e", `program([asm.mov(R0, 0), asm.exit()], "rawtracepoint")`)
	if output, err := probe.CombinedOutput(); probe.ProcessState.ExitCode() == 3 {
		t.Skipf("%s", output)
	} else if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestREPLDeliversEventsAtThePrompt(t *testing.T) {
	needsBPF(t)
	r := startREPL(t, "-i", "-e", `
events = maps.stream(btf.u64, kind = "ringbuf")
emit = program([
    asm.stx(R10, -8, 7), asm.map(R1, events), asm.mov(R2, R10), asm.add(R2, -8), asm.mov(R3, 8), asm.mov(R4, 0),
    asm.call("ringbuf_output"), asm.mov(R0, 0), asm.exit(),
], "rawtracepoint")
seen = []
events.on(lambda n: seen.append(n) or print("event", n // divisor))
divisor = 1`)
	r.send("emit.run()\r")
	r.expect("event 7\r\n")
	r.expect(">>> ") // drawn again
	r.send("divisor = 0; emit.run()\r")
	r.expect("division by zero")
	r.enter("seen\r", "[7, 7]")
}

func TestREPLCompletesHooks(t *testing.T) {
	needsBPF(t)
	r := startREPL(t)
	r.enter("'rawtracepoint:sched_process_for\t'.upper()\r", `"RAWTRACEPOINT:SCHED_PROCESS_FORK"`)
	r.enter("'rt:sched_process_for\t'.upper()\r", `"RT:SCHED_PROCESS_FORK"`)
	r.enter("btf.kernel['struct list_hea\t'].size * 111\r", "1776")
	r.enter("help(bpf.get_prandom_u\t)\r", "It is for every kind of hook.")
}
