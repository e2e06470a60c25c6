package tests

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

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

// Each file that the command leaves has an inode and a page.
func TestGuestToolMemleak(t *testing.T) {
	testenv.RequireGuest(t)
	folder := t.TempDir()
	succeed(unix.Mount("none", folder, "tmpfs", 0, ""))
	defer func() { succeed(unix.Unmount(folder, 0)) }()
	const script = `cd $0; for i in 1 2 3 4 5 6 7 8 9; do echo x >$i; done; rm 8 9`
	stdout, _ := runTool(t, "memleak --json --top 0 --max-blocks 50000 --allocator kernel", []string{"sh", "-c", script, folder}, 0)
	rows := parseJSONLines(t, stdout)
	if inodes := rows.where("allocator", "slab").through("shmem_alloc_inode"); inodes.sum("blocks") != 7 {
		t.Errorf("want 7 inodes:\n%s", inodes)
	}
	expectOutstanding(t, rows.where("allocator", "pages"), "shmem_write_begin", 7*float64(os.Getpagesize()), 7)
}
