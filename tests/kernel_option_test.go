package tests

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// bpfshInGuest returns bpfsh --kernel, and the release that it boots.
func bpfshInGuest(t *testing.T, args ...string) (*exec.Cmd, string) {
	t.Parallel()
	image := testenv.Kernel(t, "6.12")
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, bpfsh, append([]string{"--kernel", image}, args...)...)
	cmd.Dir = t.TempDir()
	return cmd, strings.TrimPrefix(filepath.Base(image), "vmlinuz-")
}

func TestKernelOptionRunsAScript(t *testing.T) {
	script := filepath.Join(t.TempDir(), "script.star")
	text := "run(['uname', '-r'])\nos.write_file('out', ' '.join(argv[1:]))\nexit(9)\n"
	if err := os.WriteFile(script, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd, release := bpfshInGuest(t, script, "--kernel", "the script's")
	if output, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 9 || string(output) != release+"\n" {
		t.Errorf("%v, %q; want status 9 and %s", err, output, release)
	}
	if got, err := os.ReadFile(filepath.Join(cmd.Dir, "out")); string(got) != "--kernel the script's" {
		t.Errorf("out holds %q (%v)", got, err)
	}
}

func TestKernelOptionTimesOut(t *testing.T) {
	cmd, _ := bpfshInGuest(t, "--timeout", "1s", "-e", "sleep(1000)")
	if output, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 124 || !strings.Contains(string(output), "timed out after 1s") {
		t.Errorf("%v, %q; want status 124", err, output)
	}
}

func TestKernelOptionAnswersCells(t *testing.T) {
	cmd, _ := bpfshInGuest(t, "--json")
	requests, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	replies := json.NewDecoder(stdout)
	await := func(kind string) (reply map[string]any) {
		t.Helper()
		for reply["type"] != kind {
			clear(reply)
			if err := replies.Decode(&reply); err != nil {
				t.Fatalf("waiting for %s: %v", kind, err)
			}
		}
		return reply
	}
	fmt.Fprintln(requests, `{"id": 1, "code": "x = 41\nprint('asleep')\nsleep(1000)"}`)
	await("stream")
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if done := await("done"); done["ok"] != false {
		t.Errorf("the interrupted cell ended with %v", done)
	}
	fmt.Fprintln(requests, `{"id": 2, "code": "x + 1"}`)
	if result := await("result"); result["value"] != 42.0 {
		t.Errorf("the next cell gave %v", result)
	}
	await("done")
	requests.Close()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 1 {
		t.Error(err)
	}
}

func TestKernelOptionOpensTheREPL(t *testing.T) {
	cmd, release := bpfshInGuest(t)
	cmd.Env = append(os.Environ(), "TERM=xterm")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	await := func(text string) {
		t.Helper()
		for seen := ""; !strings.HasSuffix(seen, text); {
			b, err := screen.ReadByte()
			if seen += string(b); err != nil {
				t.Fatalf("waiting for %q: %v after %q", text, err, seen)
			}
		}
	}
	const prompt = ">>> "
	await(prompt)
	fmt.Fprint(terminal, "_ = run(['uname', '-r']); sleep(1000)\r")
	await(release)
	fmt.Fprint(terminal, "\x03")
	await(prompt)
	fmt.Fprint(terminal, "exit(5)\r")
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 5 {
		t.Errorf("%v, want status 5", err)
	}
}
