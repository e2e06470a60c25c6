package tests

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func buildLeaks(t *testing.T) string { return buildToolProgram(t, "g++", "leaks.cc", "-fno-builtin") }

func expectOutstanding(t *testing.T, rows toolRows, function string, bytes, blocks float64) {
	t.Helper()
	if found := rows.through(function); found.sum("bytes") != bytes || found.sum("blocks") != blocks {
		t.Errorf("want %.0f bytes in %.0f blocks under %s:\n%s", bytes, blocks, function, found)
	}
}

func TestToolMemleak(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		rows := traceCommand(t, "memleak --top 0", buildLeaks(t), "family", "failures", "objects", "threads", "processes")
		expectOutstanding(t, rows, "family", 10055, 10)
		expectOutstanding(t, rows, "failures", 2*77, 2) // once more after the exec
		expectOutstanding(t, rows, "objects", 170, 4)
		expectOutstanding(t, rows, "pass_on", 48, 1)
		expectOutstanding(t, rows, "in_parent", 300, 1)
		expectOutstanding(t, rows, "in_child", 400, 1)
		expectOutstanding(t, rows, "before_exec", 0, 0)
	})
}

func TestToolMemleakWithJemalloc(t *testing.T) {
	if found, _ := filepath.Glob("/usr/lib/*/libjemalloc.so.2"); len(found) == 0 {
		testenv.Missing(t, "libjemalloc2")
	}
	onThisKernel(t, func(t *testing.T) {
		rows := traceCommand(t, "memleak --top 0", "env", "LD_PRELOAD=libjemalloc.so.2", buildLeaks(t), "family", "failures", "objects")
		expectOutstanding(t, rows, "family", 10055, 10)
		expectOutstanding(t, rows, "failures", 77, 1)
		expectOutstanding(t, rows, "objects", 170, 4)
	})
}

func TestToolMemleakOf32BitProgramWithItsOwnAllocator(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the program is for i386")
	}
	onThisKernel(t, func(t *testing.T) {
		program := buildToolProgram(t, "gcc", "own_malloc.c", "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-builtin", "-fno-stack-protector")
		expectOutstanding(t, traceCommand(t, "memleak", program), "leak", 130, 2)
	})
}

func TestToolMemleakCountsWhatFindsNoRoom(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		program := buildLeaks(t)
		stdout, stderr := runTool(t, "memleak --json --max-blocks 1000", []string{program, "3000"}, 0)
		var blocks, bytes float64
		_, warning, _ := strings.Cut(stderr, "leave out ")
		if _, err := fmt.Sscanf(warning, "%f allocations of %f bytes", &blocks, &bytes); err != nil || blocks > 2000 {
			t.Fatal(err, stderr)
		}
		expectOutstanding(t, parseJSONLines(t, stdout), "many", 24*3000-bytes, 3000-blocks)
	})
}

// Each report has all that is outstanding. The second program starts once one has shown the first, whose room it needs.
func TestToolMemleakReusesTheRoomOfEndedProcesses(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), bpfsh, "tool", "memleak", "--json", "--max-blocks", "1000", "--interval", "0.2",
			"--", "sh", "-c", "$0 700; echo '{}'; read _; $0 700", buildLeaks(t))
		input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
		succeed(cmd.Start())
		var rows toolRows
		reportsSinceExit := -1
		for output.Scan() {
			row := parseJSONLines(t, output.Text())
			if len(row[0]) == 0 || reportsSinceExit >= 0 && len(row.through("many")) > 0 {
				reportsSinceExit++
			}
			if rows = append(rows, row...); reportsSinceExit == 2 { // the first may have been under way
				input.Close()
			}
		}
		succeed(cmd.Wait())
		expectOutstanding(t, rows.where("time", rows[len(rows)-1]["time"]), "many", 24*1400, 1400)
	})
}

// copyOfLibrary returns the path of a copy of one of the machine's libraries.
func copyOfLibrary(t *testing.T, name string) string {
	found, _ := filepath.Glob("/usr/lib/*-linux-gnu/" + name)
	if len(found) == 0 {
		testenv.Missing(t, name)
	}
	path := filepath.Join(t.TempDir(), name)
	succeed(os.WriteFile(path, must(os.ReadFile(found[len(found)-1])), 0o755))
	return path
}

func TestToolMemleakWithAnotherCopyOfLibc(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		folder := filepath.Dir(copyOfLibrary(t, "libc.so.6"))
		expectOutstanding(t, traceCommand(t, "memleak --top 0", "env", "LD_LIBRARY_PATH="+folder, buildLeaks(t), "family"), "family", 10055, 10)
	})
}

func TestToolMemleakNamesWhatItCannotFollow(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		static := buildToolProgram(t, "g++", "leaks.cc", "-fno-builtin", "-static")
		stripped, library := static+"-stripped", copyOfLibrary(t, "libjemalloc.so.2")
		succeed(exec.Command("strip", "-o", stripped, static).Run())

		if stdout, stderr := runTool(t, "memleak --json", []string{stripped, "family"}, 1); stdout != "" || !strings.Contains(stderr, stripped+" has no malloc") {
			t.Error(stdout, stderr)
		}
		command := []string{"sh", "-c", "$0 family; LD_PRELOAD=$1 /bin/true; true", static, library}
		_, stderr := runTool(t, "memleak", command, 0)
		if strings.Count(stderr, "\n") != 2 || !strings.Contains(stderr, "add --allocator "+static) || !strings.Contains(stderr, "add --allocator "+library) {
			t.Error(stderr)
		}
		expectOutstanding(t, traceCommand(t, "memleak --top 0 --allocator "+static+","+library, command...), "family", 10055, 10)
	})
}

// The process is running already, with an allocator whose file has been deleted, as by an upgrade.
func TestGuestToolMemleakOfRunningCgroup(t *testing.T) {
	testenv.RequireGuest(t)
	if strings.HasPrefix(string(must(os.ReadFile("/proc/sys/kernel/osrelease"))), "6.1.") {
		t.Skip("one guest is enough for so slow a test")
	}
	makeCgroup(t, "/leaky")
	library := copyOfLibrary(t, "libjemalloc.so.2")
	cmd := exec.CommandContext(t.Context(), "env", "LD_PRELOAD="+library, "perl", "-e", `$| = 1; print "ready\n"; <STDIN>; sysread STDIN, $kept, 7654321; kill 9, $$`)
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	succeed(cmd.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	succeed(os.Remove(library))
	succeed(os.WriteFile("/sys/fs/cgroup/leaky/cgroup.procs", fmt.Append(nil, cmd.Process.Pid), 0))
	text := watchText(t, "memleak --top 1 --max-blocks 1000 --cgroup /leaky", func() {
		succeed(input.Close())
		_ = cmd.Wait()
	})
	if !regexp.MustCompile(`\n76543\d\d bytes in 1 blocks  perl\n`).MatchString(text) { // perl rounds it up
		t.Error(text)
	}
}

func TestToolMemleakRefusesSlabWithoutKprobes(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), bpfsh, "-e", `exit(0 if kernel.has("kprobe") else 3)`)
		_ = cmd.Run()
		runTool(t, "memleak --max-blocks 10000 --allocator slab", []string{"true"}, cmd.ProcessState.ExitCode())
	})
}

func TestGuestToolMemleak(t *testing.T) {
	testenv.RequireGuest(t)
	t.Chdir(t.TempDir())
	defer func() { succeed(errors.Join(unix.Unmount("files", 0), unix.Unmount("terminals", unix.MNT_DETACH))) }()
	stdout, _ := runTool(t, "memleak --json --top 0 --max-blocks 50000 --allocator kernel", workload("kernel memory"), 0)
	rows := parseJSONLines(t, stdout)
	// A cache that has to grow allocates records of its own.
	slab := slices.DeleteFunc(rows.where("allocator", "slab"), func(row toolRow) bool { return strings.Contains(fmt.Sprint(row["frames"]), "allocate_slab") })
	if inodes := slab.through("shmem_alloc_inode").through("path_openat"); inodes.sum("blocks") != 7 {
		t.Errorf("want 7 inodes:\n%s", inodes)
	}
	isItsFile := func(row toolRow) bool { return strings.Contains(fmt.Sprint(row["frames"]), "anon_inode") }
	if timers := slices.DeleteFunc(slab.through("timerfd_create"), isItsFile); timers.sum("blocks") != 3 {
		t.Errorf("want 3 timers:\n%s", timers)
	}
	expectOutstanding(t, rows.where("allocator", "pages"), "shmem_write_begin", 7*float64(os.Getpagesize()), 7)

	// Each end of a terminal has an area, and each of a mount's three locks against freezing has an int for each CPU.
	var area *btf.Struct
	succeed(must(btf.LoadKernelSpec()).TypeByName("n_tty_data", &area))
	expectOutstanding(t, rows.where("allocator", "vmalloc"), "n_tty_open", 2*2*float64(area.Size), 2*2)
	expectOutstanding(t, rows.where("allocator", "percpu"), "__percpu_init_rwsem", 2*3*4*float64(must(ebpf.PossibleCPU())), 2*3)
}

// kernelMemoryWorkload leaves 2 mounts, 7 files of a page each, 2 terminals and 3 timers, and frees some of each.
// The kernel frees a timer by kfree_rcu.
func kernelMemoryWorkload() {
	mount := func(folder, kind string) {
		succeed(os.Mkdir(folder, 0o700))
		succeed(unix.Mount("none", folder, kind, 0, ""))
	}
	mount("gone", "ramfs")
	succeed(unix.Unmount("gone", 0))
	mount("files", "tmpfs")
	mount("terminals", "devpts")
	for i := range 9 {
		succeed(os.WriteFile(fmt.Sprint("files/", i), []byte("x"), 0o600))
	}
	succeed(errors.Join(os.Remove("files/7"), os.Remove("files/8")))

	for range 2 {
		must(unix.Open("terminals/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0))
	}
	for range 3 {
		must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0))
	}
	succeed(unix.Close(must(unix.Open("terminals/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0))))
	succeed(unix.Close(must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0))))
	succeed(exec.Command("sleep", "1000").Start()) // which holds the descriptors until the tool has reported
}
