package perfevent

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestCgroupCounterCoversDescendants(t *testing.T) {
	testenv.RequireGuest(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := cgroup.Open("/")
	check(err)
	faults, err := Lookup("page-faults")
	check(err)
	groups, counters := map[string]*cgroup.Cgroup{}, map[string]*Counter{}
	for _, path := range []string{"/counted", "/counted/busy", "/counted/idle"} {
		dir := filepath.Join(root.Dir, path)
		check(os.Mkdir(dir, 0o755))
		defer os.Remove(dir)
		groups[path], err = cgroup.Open(path)
		check(err)
		counted, err := OpenGroup([]Event{faults}, Scope{Cgroup: groups[path]})
		check(err)
		defer counted.Close()
		counters[path] = counted.Counters[0]
	}
	if level, err := groups["/counted/busy"].Level(); level != 2 {
		t.Errorf("the level is %d: %v", level, err)
	}
	child := exec.Command("sh", "-c", "read go; exec cat /dev/null")
	start, err := child.StdinPipe()
	check(err)
	check(child.Start())
	check(groups["/counted/busy"].Add(child.Process.Pid))
	check(start.Close())
	check(child.Wait())
	counts := map[string]uint64{}
	for path, counter := range counters {
		reading, err := counter.Read()
		check(err)
		counts[path] = reading.Value
	}
	if busy := counts["/counted/busy"]; busy == 0 || counts["/counted"] != busy || counts["/counted/idle"] != 0 {
		t.Errorf("counted %v", counts)
	}
}
