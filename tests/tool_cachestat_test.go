package tests

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolCachestat(t *testing.T) {
	testenv.RequireGuest(t)
	mountToolDisk(t)
	pid, finish := startPaused(t, "cache")
	rows := watch(t, fmt.Sprint("cachestat --interval 1000 --pid ", pid), finish)
	rows.expect(t, 1, "dirtied", "100", "added", "200", "misses", "100", "hits", "206", "hit_percent", "67.32")
}

// cacheWorkload writes 100 pages, reads them from the cache, from the disk and from the cache, and
// then uses 6 in other ways.
func cacheWorkload() {
	succeed(unix.Mlockall(unix.MCL_CURRENT)) // or its own code would fault
	pauseWorkload()
	page, fd := os.Getpagesize(), writePages("cached", 100)
	readAll := func() {
		for i := range 10 {
			must(unix.Pread(fd, make([]byte, 10*page), int64(i*10*page)))
		}
	}
	readAll()
	succeed(unix.Fsync(fd))
	succeed(unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED))
	readAll()
	readAll()

	must(unix.Pread(fd, make([]byte, 2), int64(page-1)))
	must(unix.Sendfile(must(unix.Open("/dev/null", unix.O_WRONLY, 0)), fd, new(int64), 3*page))
	if must(unix.Mmap(fd, 0, page, unix.PROT_READ, unix.MAP_SHARED))[0] != 0 {
		panic("the file has changed")
	}
}
