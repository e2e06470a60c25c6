package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// buildToolProgram compiles a file of testdata/tools.
func buildToolProgram(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	testenv.RequireProgram(t, compiler)
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(source, filepath.Ext(source)))
	build := exec.Command(compiler, append([]string{"-w", "-o", program, "testdata/tools/" + source}, flags...)...)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return program
}

func TestToolStrace(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		output, warnings := runTool(t, "strace", []string{buildToolProgram(t, "gcc", "decoded.c")}, 3)
		output = regexp.MustCompile(` <\d\.\d{6}>`).ReplaceAllString(output, " <T>")
		for line := range strings.Lines(`openat(AT_FDCWD, "/dev/null", O_WRONLY|O_CREAT|O_CLOEXEC, 0640) = 3 <T>
write(3, "a\n\"\33[31m\0001\377", 11) = 11 <T>
write(3, "01234567890123456789012345678901"..., 40) = 40 <T>
fstat(3, {st_mode=S_IFCHR|0666, st_rdev=makedev(0x1, 0x3), ...}) = 0 <T>
openat(AT_FDCWD, "/nonesuch/untouched", O_RDONLY) = -1 ENOENT <T>
openat(AT_FDCWD, "` + strings.Repeat("/", 3000) + `", O_RDWR) = -1 EISDIR <T>
openat(AT_FDCWD, 0x8, O_RDONLY) = -1 EFAULT <T>
pipe2([3, 4], O_CLOEXEC) = 0 <T>
writev(4, [{iov_base="ab", iov_len=2}, {iov_base="cde", iov_len=3}], 2) = 5 <T>
readv(3, [{iov_base="abcd", iov_len=4}, {iov_base="e", iov_len=60}], 2) = 5 <T>
syscall_0x3e8(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = -1 ENOSYS <T>
socketpair(AF_UNIX, SOCK_DGRAM|SOCK_NONBLOCK, 0, [5, 6]) = 0 <T>
bind(-1, {sa_family=AF_INET, sin_port=9, sin_addr=127.0.0.1}, 16) = -1 EBADF <T>
sendmsg(5, {msg_name=NULL, msg_iov=[{iov_base="datagram!", iov_len=9}], msg_controllen=0}, MSG_NOSIGNAL) = 9 <T>
pselect6(7, [5 6] => [6], NULL, NULL, NULL, NULL) = 1 <T>
ppoll([{fd=5, events=POLLIN}, {fd=6, events=POLLIN, revents=POLLIN}], 2, NULL, NULL, 8) = 1 <T>
recvfrom(6, "data", 4, MSG_TRUNC, NULL, NULL) = 9 <T>
rt_sigprocmask(SIG_BLOCK, [USR1], NULL, 8) = 0 <T>
rt_sigsuspend([], 8) = ? ERESTARTNOHAND <T>
--- SIGUSR1 ---
rt_sigreturn() = -1 EINTR <T>
read(3, "s", 1) = 1 <T>
execve("/bin/true", ["true", "two words"], NULL) = 0 <T>
exit_group(0) = ?
chdir("/refused") = -1 EPERM
exit_group(3) = ?
+++ exited with 3 +++
`) {
			if n := strings.Count(output, " "+line); n != 1 {
				t.Errorf("%d lines are %s", n, line)
			}
		}
		if t.Failed() || warnings != "" {
			t.Error(warnings, output)
		}
	})
}

func TestGuestToolStrace(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceCommand(t, "strace", "sh", "-c", "dd if=/dev/zero of=/dev/null bs=3 count=50 status=none; rmdir '' 2>&-; true")
	rows.expect(t, 1, "call", "rmdir", "args", []any{`""`})
	rows.expect(t, 50, "call", "read", "args", []any{"0", `"\0\0\0"`, "3"}, "ret", 3)
	rows.expect(t, 3, "call", "exit_group", "ret", nil)
	rows.expect(t, 2, "end", "exited with 0")
	rows.expect(t, 2, "call", "execve", "ret", 0)
}

// Debian's programs make the same calls under strace, and the common ones have the same text.
func TestToolStraceAgreesWithStrace(t *testing.T) {
	testenv.RequireProgram(t, "strace")
	onThisKernel(t, func(t *testing.T) {
		folder := t.TempDir()
		command := []string{"tar", "-cf", folder + "/tar", "testdata/tools"}
		succeed(exec.Command(command[0], command[1:]...).Run())
		succeed(exec.Command("strace", append([]string{"-a0", "-o", folder + "/theirs"}, command...)...).Run())
		if stdout, _ := runTool(t, "strace --output "+folder+"/ours", command, 0); stdout != "" {
			t.Errorf("the command's output has %q", stdout)
		}

		same := regexp.MustCompile(`^(openat|read|write|pread64|close|lseek|newfstatat|access|mmap|munmap|mprotect|socket|connect|creat|exit_group)\(`)
		varying := regexp.MustCompile(`^\S+ +\d+ | <[\d.]+>$| \([A-Z][a-z][a-z ]+\)$|0x[0-9a-f]{9,}`)
		read := func(name string) (lines []string) {
			for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(folder, name))))) {
				if line = varying.ReplaceAllString(strings.TrimSpace(line), ""); !same.MatchString(line) || strings.Contains(line, "st_size=0") {
					line, _, _ = strings.Cut(line, "(")
				}
				lines = append(lines, line)
			}
			return lines
		}
		theirs := read("theirs")[1:] // the command's own exec
		if difference := cmp.Diff(theirs, read("ours")); difference != "" || len(theirs) < 100 {
			t.Errorf("in %d lines:\n%s", len(theirs), difference)
		}
	})
}

func TestToolStraceOf32BitProgram(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the program is for i386")
	}
	onThisKernel(t, func(t *testing.T) {
		program := buildToolProgram(t, "gcc", "calls32.c", "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector", "-I/usr/include/x86_64-linux-gnu")
		rows := traceCommand(t, "strace --calls execve,openat,socketcall,kill", "env", program, "two words")
		rows.expect(t, 11, "call", "socketcall")
		rows.expect(t, 1, "args", []any{"-1073741824", "SIGHUP"}, "error", "ESRCH")
		rows.expect(t, 1, "call", "execve", "ret", 0)
		if failed := rows.expect(t, 1, "call", "execve", "error", "ENOENT"); !strings.HasPrefix(fmt.Sprint(failed[0]["args"]), `["/nonesuch"`) {
			t.Error(failed)
		}
	})
}

// The command stops the tool while it makes more calls than fit in the buffer.
func TestToolStraceCountsWhatItLoses(t *testing.T) {
	testenv.RequireRoot(t)
	const script = `kill -STOP $PPID; i=0; while [ $i -lt 9000 ]; do umask 1; i=$((i + 1)); done; kill -CONT $PPID`
	stdout, stderr := runTool(t, "strace --buffer 1 --calls umask", []string{"sh", "-c", script}, 0)
	all, _ := runTool(t, "strace --calls umask", []string{"sh", "-c", script}, 0)
	var lost int
	if _, err := fmt.Sscanf(stderr, "warning: %d calls were lost", &lost); err != nil || lost == 0 || lost+strings.Count(stdout, ") = ") != strings.Count(all, ") = ") {
		t.Errorf("printed %d of %d, and: %s", strings.Count(stdout, ") = "), strings.Count(all, ") = "), stderr)
	}
}
