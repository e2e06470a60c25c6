package pidns

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Threads lists the ids, in bpfsh's namespace, of the threads that p has now.
func (p *Process) Threads() (threads []int) {
	// Above 0, /proc is numbered for a namespace that many levels further out.
	depth := len(nestedIDs("/proc/self")) - 1
	tasks, _ := os.ReadDir(path.Join(p.Dir, "task"))
	for _, task := range tasks {
		id := task.Name()
		if depth > 0 {
			ids := nestedIDs(path.Join(p.Dir, "task", id))
			if len(ids) <= depth {
				continue // it has ended
			}
			id = ids[depth]
		}
		if thread, err := strconv.Atoi(id); err == nil {
			threads = append(threads, thread)
		}
	}
	return threads
}

// MainThreadEnded reports whether the process's first thread is a zombie. Others may still run.
func (p *Process) MainThreadEnded() bool {
	status, _ := os.ReadFile(path.Join(p.Dir, "status"))
	return strings.Contains(string(status), "\nState:\tZ")
}

// HasEnded reports whether no thread runs any more.
func (p *Process) HasEnded() bool {
	_, err := os.Stat(p.Dir)
	return os.IsNotExist(err) || p.MainThreadEnded() && len(p.Threads()) <= 1
}

// IsStopped reports whether each thread has stopped or ended.
func (p *Process) IsStopped() bool {
	tasks, _ := os.ReadDir(path.Join(p.Dir, "task"))
	return !slices.ContainsFunc(tasks, func(task os.DirEntry) bool {
		state := statusField(path.Join(p.Dir, "task", task.Name()), "State")
		return len(state) > 0 && !strings.Contains("TtZX", state[0])
	})
}

// ParentsBelowSelf reports whether p descends from bpfsh, and if so returns the processes in between.
func (p *Process) ParentsBelowSelf() (parents []*Process, descends bool) {
	self := nestedIDs("/proc/self")
	for dir := p.Dir; len(self) > 0; {
		parent := statusField(dir, "PPid")
		if len(parent) == 0 {
			break
		} else if parent[0] == self[0] {
			return parents, true
		}
		dir = "/proc/" + parent[0]
		if ids := nestedIDs(dir); len(ids) >= len(self) {
			pid, _ := strconv.Atoi(ids[len(self)-1])
			parents = append(parents, &Process{PID: pid, Dir: dir})
		}
	}
	return nil, false
}

// nestedIDs gives a task's ids from the namespace of /proc inwards.
func nestedIDs(dir string) []string { return statusField(dir, "NSpid") }

func statusField(dir, name string) []string {
	status, _ := os.ReadFile(path.Join(dir, "status"))
	_, line, _ := strings.Cut(string(status), "\n"+name+":")
	line, _, _ = strings.Cut(line, "\n")
	return strings.Fields(line)
}
