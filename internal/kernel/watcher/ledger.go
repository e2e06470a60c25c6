package watcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

// The lines of a ledger. Only the executable that wrote one ever reads it.
const (
	cgroupLine = "cgroup %q %d %q\n"
	tableLine  = "struct_ops %d\n"
	probesLine = "probes %q\n"
	graphLine  = "graph %q %q\n"
)

// A ledger lists what is to be cleaned up, oldest first.
type ledger struct {
	file  *os.File
	size  int64
	notes int
}

func (l *ledger) create() error {
	fd, err := unix.MemfdCreate(processName, unix.MFD_CLOEXEC)
	if err == nil {
		l.file = os.NewFile(uintptr(fd), "ledger")
	}
	return err
}

// A Note is a line of the ledger. Make it before the thing that it names, so
// that there is no moment in which that would be left.
type Note struct {
	lease  *Lease
	offset int64
	length int
}

// NoteCgroup has the watcher remove a cgroup.
func NoteCgroup(r cgroup.Remains) (*Note, error) {
	return note(fmt.Sprintf(cgroupLine, r.Dir, r.ID, r.Maker))
}

// NoteTable has the watcher unregister a struct_ops table.
func NoteTable(id uint32) (*Note, error) { return note(fmt.Sprintf(tableLine, id)) }

// NoteProbes has the watcher remove a group of probes from tracefs.
func NoteProbes(group string) (*Note, error) { return note(fmt.Sprintf(probesLine, group)) }

// NoteGraph has the watcher stop the function graph tracer.
func NoteGraph(before tracefs.GraphOptions) (*Note, error) {
	return note(fmt.Sprintf(graphLine, before.Fork, before.Interrupts))
}

func note(line string) (*Note, error) {
	lease, err := Hold()
	if err != nil {
		return nil, err
	}
	current.Lock()
	l := &current.ledger
	n := &Note{lease, l.size, len(line)}
	_, err = l.file.WriteAt([]byte(line), l.size)
	l.size, l.notes = l.size+int64(len(line)), l.notes+1
	current.Unlock()
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Close strikes the note out. It does nothing to a nil one, or a second time.
func (n *Note) Close() (err error) {
	if n == nil || n.lease.closed {
		return nil
	}
	defer n.lease.Close()
	current.Lock()
	defer current.Unlock()
	l := &current.ledger
	if l.notes--; l.notes == 0 {
		l.size = 0
	} else if n.offset+int64(n.length) == l.size {
		l.size = n.offset
	} else {
		_, err = l.file.WriteAt(bytes.Repeat([]byte("\n"), n.length), n.offset)
		return err
	}
	return l.file.Truncate(l.size)
}
