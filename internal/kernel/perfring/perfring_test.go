package perfring

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// nameRing returns a ring of one page that gets a record each time rename is called.
func nameRing(t *testing.T) (ring *Ring, rename func(string)) {
	runtime.LockOSThread() // the renamed thread ends with the test
	attr := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_SOFTWARE,
		Config: unix.PERF_COUNT_SW_DUMMY,
		Size:   uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Bits:   unix.PerfBitComm | unix.PerfBitExcludeKernel,
	}
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	testenv.Check(t, errno.Explain(err, "open a perf event"))
	t.Cleanup(func() { unix.Close(fd) })
	if ring, err = Map(fd, os.Getpagesize()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ring.Close() })
	return ring, func(name string) {
		if err := os.WriteFile("/proc/thread-self/comm", []byte(name), 0); err != nil {
			t.Fatal(err)
		}
	}
}

func nameIn(record Record) string { return unix.ByteSliceToString(record[16:]) }

// These records have 24 bytes, so some run past the end of the page.
func TestRecordsSurviveWrappingAround(t *testing.T) {
	ring, rename := nameRing(t)
	for round := range os.Getpagesize() / 16 {
		want := []string{fmt.Sprint("a", round), fmt.Sprint("b", round)}
		for _, name := range want {
			rename(name)
		}
		if count := ring.Count(unix.PERF_RECORD_COMM); count != 2 || ring.Empty() {
			t.Fatalf("round %d: %d records wait, and Empty is %v", round, count, ring.Empty())
		}
		var got []string
		room := ring.Drain(func(record Record) { got = append(got, nameIn(record)) })
		if !slices.Equal(got, want) || room != os.Getpagesize()-2*24 || !ring.Empty() {
			t.Fatalf("got %q, want %q; room for %d bytes, and Empty is %v", got, want, room, ring.Empty())
		}
	}
}

func TestAPassLeavesLaterRecords(t *testing.T) {
	ring, rename := nameRing(t)
	rename("first")
	var got []string
	ring.Drain(func(record Record) {
		got = append(got, nameIn(record))
		rename("later")
	})
	if !slices.Equal(got, []string{"first"}) || ring.Count(unix.PERF_RECORD_COMM) != 1 {
		t.Errorf("got %q, and %d records wait", got, ring.Count(unix.PERF_RECORD_COMM))
	}
}
