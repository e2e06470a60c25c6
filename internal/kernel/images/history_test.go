package images

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// These pids are beyond any that the kernel gives, so /proc has nothing to add.
const parent, child = 1<<22 + 1, 1<<22 + 2

func mapped(path string, at Time) Mapping {
	return Mapping{&File{path, uint64(path[0])}, 0x1000, 0x2000, 0, at}
}

func TestEachTimeFindsItsOwnImage(t *testing.T) {
	h := NewHistory()
	h.gaps = []span{{0, 1}, {700, 710}}
	*h.process(parent) = process{
		births:    []birth{{at: 300}},
		snapshots: []snapshot{{span{10, 11}, []Mapping{mapped("shell", 11)}}},
		mappings:  []Mapping{mapped("editor", 301)},
	}
	*h.process(child) = process{ // in no order, as they come from several CPUs
		births:   []birth{{400, parent}, {at: 200}, {100, parent}, {at: 500}, {at: 600}},
		mappings: []Mapping{mapped("b", 520), mapped("make", 201), mapped("a", 501), mapped("last", 601), mapped("unseen", 720)},
	}
	for at, want := range map[Time]string{
		50:  "",       // before the fork
		150: "shell",  // inherited
		250: "make",   // after its exec
		450: "editor", // the pid again, forked after the parent's exec
		510: "",       // two libraries may have been there
		530: "b",
		650: "last",
		715: "unseen", // an exec may have been missed, so nothing from before the gap counts
		705: "",
	} {
		got := ""
		if m, ok := h.Image(child, at).Find(0x1800, 0); ok {
			got = m.Path
		}
		if got != want {
			t.Errorf("at %d: got %q, want %q", at, got, want)
		}
	}
}

func TestPruningForgetsOnlyWhatHasEnded(t *testing.T) {
	h := NewHistory()
	h.gaps, h.pruned = []span{{0, 1}}, 1000
	*h.process(child) = process{births: []birth{{at: 10}}, mappings: []Mapping{mapped("dead", 11)}}
	*h.process(os.Getpid()) = process{births: []birth{{at: 10}, {at: 20}}, mappings: []Mapping{mapped("earlier", 11), mapped("live", 21)}}
	h.prune()
	_, dead := h.Image(child, 15).Find(0x1800, 0)
	_, earlier := h.Image(os.Getpid(), 15).Find(0x1800, 0)
	if live, ok := h.Image(os.Getpid(), 25).Find(0x1800, 0); dead || earlier || !ok || live.Path != "live" {
		t.Errorf("dead %v, earlier %v, live %v", dead, earlier, ok)
	}
}

func TestAnOverflowLeavesAGap(t *testing.T) {
	h := NewHistory()
	t.Cleanup(func() { _ = h.Stop() })
	if err := h.Follow(true); err != nil {
		t.Skip(err)
	}
	before := Now()
	h.mutex.Lock() // which stalls the reader
	defer h.mutex.Unlock()
	for range len(h.follower.buffers) * bufferSize / 64 {
		memory, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			t.Fatal(err)
		}
		_ = unix.Munmap(memory)
	}
	h.drain()
	if after := Now(); h.overflows == 0 || h.unbroken(before, after) || !h.unbroken(after, Now()) {
		t.Errorf("%d overflows, gaps %v", h.overflows, h.gaps)
	}
}
