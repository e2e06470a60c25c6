package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func create(t *testing.T, parent *Cgroup, name string) *Cgroup {
	t.Helper()
	created, err := parent.Create(name)
	testenv.Check(t, err)
	t.Cleanup(func() {
		if err := created.Close(); err != nil {
			t.Error(err)
		}
	})
	return created.Cgroup
}

func TestOnlyAnIdleLeftoverIsReplaced(t *testing.T) {
	testenv.Slow(t)
	top, err := Top()
	if err != nil {
		t.Skip(err)
	}
	parent := create(t, top, fmt.Sprint("bpfsh-leftovers-", os.Getpid()))
	sleeper := exec.Command("sleep", "100")
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	defer sleeper.Wait()         //nolint:errcheck // it is killed
	defer sleeper.Process.Kill() //nolint:errcheck // it may have ended
	living := thisProcess()
	living.pid = sleeper.Process.Pid
	living.started, _ = startTime(fmt.Sprint(living.pid))
	reused, hidden := living, living
	reused.started, hidden.started, hidden.namespace = "0", "0", "pid:[1]"

	for _, test := range []struct {
		name         string
		outer, inner owner
		occupied     bool
		refusal      string
	}{
		{"pid-reused", reused, reused, false, ""},
		{"living", living, living, false, "belongs to another bpfsh"},
		{"other-namespace", hidden, hidden, false, "belongs to another bpfsh"},
		{"living-below", reused, living, false, "inner belongs to another bpfsh"},
		{"ours-below", reused, thisProcess(), false, "this script has made"},
		{"occupied", reused, reused, true, fmt.Sprintf("process %d is in", living.pid)},
	} {
		t.Run(test.name, func(t *testing.T) {
			outer := create(t, parent, test.name)
			inner, sibling := create(t, outer, "inner"), create(t, outer, "a")
			if test.occupied {
				if err := inner.Add(living.pid); err != nil {
					t.Fatal(err)
				}
			}
			outer.mark(test.outer)
			inner.mark(test.inner)
			sibling.mark(reused)
			defer outer.mark(thisProcess())
			defer inner.mark(thisProcess())
			again, err := parent.Create(test.name)
			_, siblingErr := os.Stat(sibling.Dir)
			if test.refusal == "" && (err != nil || again.ID == outer.ID || siblingErr == nil) {
				t.Errorf("got %v, %v; want a new, empty cgroup", again, err)
			}
			if test.refusal != "" && (!strings.Contains(fmt.Sprint(err), test.refusal) || siblingErr != nil) {
				t.Errorf("got %v and %v; want %q and nothing removed", err, siblingErr, test.refusal)
			}
		})
	}
}
