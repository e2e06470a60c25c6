package vm_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

var buildDir string

func TestMain(m *testing.M) {
	testenv.StartAfresh()
	m.Run()
	os.RemoveAll(buildDir)
}

var guestexec = sync.OnceValues(func() (path string, err error) {
	if buildDir, err = os.MkdirTemp("", "guestexec"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "guestexec")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./guestexec")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, os.Chmod(buildDir, 0o755)
})

// guest returns a command that runs a shell script in a guest, in a new directory.
func guest(t *testing.T, kernel, script string, options ...string) *exec.Cmd {
	t.Helper()
	t.Parallel()
	image := testenv.Kernel(t, kernel)
	program, err := guestexec()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, append(options, "-kernel", image, "sh", "-c", script)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return cmd
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func finish(t *testing.T, cmd *exec.Cmd, wantStatus int) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("%v, want status %d\nstdout: %.2000s\nstderr: %s", err, wantStatus, &out, &errs)
	}
	return out.String(), errs.String()
}

// expect reads until it has seen text.
func expect(t *testing.T, r *bufio.Reader, text string) {
	t.Helper()
	var seen []byte
	for !bytes.HasSuffix(seen, []byte(text)) {
		b, err := r.ReadByte()
		if err != nil {
			t.Fatalf("%v while waiting for %q, after %q", err, text, seen)
		}
		seen = append(seen, b)
	}
}

func TestFilesAndStreams(t *testing.T) {
	const script = `exec 3>&1 >&2
		cat > input; cat input >&3
		cat "$OUTSIDE/seen"
		echo changed > "$OUTSIDE/seen"; cat "$OUTSIDE/seen"
		echo scratch > /tmp/scratch; cat /tmp/scratch
		touch "$SOURCE/new" 2>&1 | grep -o 'Read-only file system'
		mount -i -o remount,rw root / && touch "$SOURCE/new" 2>&1 | grep -o 'Read-only file system'
		mkdir -p a/b; echo one > a/b/f; mv a c; echo two >> c/b/f; ln -s b/f c/s; ln c/b/f hard; cat c/s
		chmod 4750 hard; touch -d @86400 hard
		echo unlinked > gone; exec 4< gone; rm gone; sleep 1.1; cat <&4
		echo long > cut; truncate -s 2 cut
		mkdir many; for i in $(seq 300); do : > many/a-name-that-is-rather-long-$i; done; ls many | wc -l; rm -r many
		ls /sys/class/net; cat /sys/class/net/lo/flags
		printf '%s\n' "$ODD"
		sleep 1000 &
		exit 42`
	for _, kernel := range testenv.Kernels {
		t.Run(kernel, func(t *testing.T) {
			cmd := guest(t, kernel, script)
			outside, err := os.MkdirTemp("/tmp", "outside")
			must(t, err)
			defer os.RemoveAll(outside)
			must(t, os.WriteFile(outside+"/seen", []byte("from the host\n"), 0o644))
			// Somewhere that the guest should not be able to write, and this test can.
			source := testenv.OutputDir(t)
			if strings.HasPrefix(source, "/tmp/") || strings.HasPrefix(source, "/var/tmp/") {
				source = "/usr/share"
			}
			input := make([]byte, 1<<20+7)
			_, _ = rand.NewChaCha8([32]byte{}).Read(input)
			cmd.Stdin = bytes.NewReader(input)
			cmd.Env = append(cmd.Env, "OUTSIDE="+outside, "SOURCE="+source, "ODD=\xff'\"")

			stdout, stderr := finish(t, cmd, 42)
			if stdout != string(input) {
				t.Errorf("stdout has %d bytes and differs from the %d of stdin", len(stdout), len(input))
			}
			want := "from the host\nchanged\nscratch\nRead-only file system\nRead-only file system\n" +
				"one\ntwo\nunlinked\n300\nlo\n0x9\n\xff'\"\n"
			if diff := cmp.Diff(want, stderr); diff != "" {
				t.Errorf("stderr (-want +got):\n%s", diff)
			}
			for path, want := range map[string]string{
				outside + "/seen": "from the host\n", cmd.Dir + "/input": string(input),
				cmd.Dir + "/c/s": "one\ntwo\n", cmd.Dir + "/cut": "lo",
			} {
				if got, err := os.ReadFile(path); string(got) != want {
					t.Errorf("%s holds %.40q (%v), want %.40q", path, got, err, want)
				}
			}
			info, err := os.Stat(cmd.Dir + "/c/b/f")
			must(t, err)
			if info.Mode() != 0o750 || info.ModTime().Unix() != 86400 {
				t.Errorf("c/b/f has mode %v and time %v, want 0750 and one day", info.Mode(), info.ModTime())
			}
		})
	}
}

func TestShapeAndModules(t *testing.T) {
	cmd := guest(t, "6.1", `cd /sys/devices/system/cpu; cat possible online
		echo 1 > cpu3/online; echo 0 > cpu2/online; cat online
		grep -c 'cgroup .*perf_event' /proc/mounts; grep -c cgroup2 /proc/mounts
		printf '\6\4\0\0\0xfs ' > $(echo /dev/vport*p2) # a request whose answer nobody reads
		modprobe tcp-diag; ls -d /sys/module/*_diag
		echo vegas > /proc/sys/net/ipv4/tcp_congestion_control; ls -d /sys/module/tcp_vegas
		modprobe fs-binfmt_misc; ls -d /sys/module/binfmt_misc
		modprobe no-such 2>&1`,
		"-cpus", "4", "-memory", "512", "-args", "maxcpus=1 bpfsh.online=0,2 bpfsh.cgroup=v1")
	got, _ := finish(t, cmd, 1)
	want := "0-3\n0,2\n0,3\n1\n0\n/sys/module/inet_diag\n/sys/module/tcp_diag\n/sys/module/tcp_vegas\n" +
		"/sys/module/binfmt_misc\nmodprobe: this kernel has no module no-such\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestStreamingSignalsAndBrokenPipe(t *testing.T) {
	cmd := guest(t, "6.12", `read -r line; echo "got $line"
		trap 'echo interrupted' INT; trap 'exec yes' TERM; echo waiting
		while :; do sleep 0.1; done`)
	stdin, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	stdout := bufio.NewReader(pipe)
	fmt.Fprintln(stdin, "first")
	expect(t, stdout, "got first\nwaiting\n")
	// Input that is never read must not hold up a signal.
	go func() { _, _ = stdin.Write(make([]byte, 4<<20)) }()
	must(t, cmd.Process.Signal(unix.SIGINT))
	expect(t, stdout, "interrupted\n")
	must(t, cmd.Process.Signal(unix.SIGTERM))
	expect(t, stdout, "y\ny\n")
	pipe.Close()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(unix.SIGPIPE) {
		t.Errorf("%v, want the status of SIGPIPE", err)
	}
}

func TestTerminal(t *testing.T) {
	cmd := guest(t, "6.12", `trap 'stty size' WINCH; trap 'exit 7' INT
		test -t 0 -a -t 1 -a -t 2 && stty size
		read -r line; echo "got $line"
		while :; do sleep 0.1; done`)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	must(t, err)
	defer master.Close()
	screen := bufio.NewReader(master)
	expect(t, screen, "31 97\r\n")
	fmt.Fprint(master, "tyx\x7fped\r")
	expect(t, screen, "got typed\r\n")
	must(t, pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 120}))
	expect(t, screen, "40 120\r\n")
	fmt.Fprint(master, "\x03")
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("%v, want status 7", err)
	}
	modes, err := unix.IoctlGetTermios(int(master.Fd()), unix.TCGETS)
	must(t, err)
	if cooked := uint32(unix.ICANON | unix.ECHO | unix.ISIG); modes.Lflag&cooked != cooked {
		t.Errorf("the terminal was left raw: %#x", modes.Lflag)
	}
}

func TestCrashShowsConsole(t *testing.T) {
	_, stderr := finish(t, guest(t, "6.12", "echo c > /proc/sysrq-trigger"), 125)
	if !strings.Contains(stderr, "Kernel panic - not syncing: sysrq triggered crash") {
		t.Errorf("no panic in:\n%s", stderr)
	}
}

func TestDeadline(t *testing.T) {
	finish(t, guest(t, "6.12", "sleep 1000", "-timeout", "300ms"), 124)
}

func TestQEMUFailureIsQuoted(t *testing.T) {
	_, stderr := finish(t, guest(t, "6.12", "true", "-cpus", "100000"), 125)
	if !strings.Contains(stderr, "QEMU said") {
		t.Errorf("no word from QEMU in:\n%s", stderr)
	}
}

// The run is unprivileged and has no cache, which nothing else covers.
func TestKillLeavesNothing(t *testing.T) {
	cmd := guest(t, "6.1", "id -u; sleep 1000")
	dir, err := os.MkdirTemp("", "killed")
	must(t, err)
	defer os.RemoveAll(dir)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "TMPDIR="+dir, "HOME=", "XDG_CACHE_HOME=")
	if nobody := (&syscall.Credential{Uid: 65534, Gid: 65534}); os.Getuid() == 0 {
		probe := exec.Command("test", "-r", testenv.Kernel(t, "6.1"))
		if probe.SysProcAttr = (&syscall.SysProcAttr{Credential: nobody}); probe.Run() == nil {
			must(t, os.Chown(dir, int(nobody.Uid), int(nobody.Gid)))
			cmd.SysProcAttr = probe.SysProcAttr
		}
	}
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = os.Stderr
	must(t, cmd.Start())
	expect(t, bufio.NewReader(stdout), "0\n")

	children := childrenOf(cmd.Process.Pid)
	if len(children) != 1 {
		t.Fatalf("children %v, want just QEMU", children)
	}
	qemu, err := unix.PidfdOpen(children[0], 0)
	must(t, err)
	defer unix.Close(qemu)
	must(t, cmd.Process.Kill())
	_, _ = io.Copy(io.Discard, stdout)
	_ = cmd.Wait()
	ended, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		ended, err = unix.Poll([]unix.PollFd{{Fd: int32(qemu), Events: unix.POLLIN}}, 60_000)
	}
	if ended != 1 {
		t.Errorf("QEMU outlived its parent (%v)", err)
		_ = unix.PidfdSendSignal(qemu, unix.SIGKILL, nil, 0)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func childrenOf(parent int) (children []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", parent)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			children = append(children, pid)
		}
	}
	return children
}
