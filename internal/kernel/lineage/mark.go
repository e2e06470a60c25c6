// Package lineage finds and ends the descendants of a child, wherever they have
// moved: to another process group, session, user or parent.
package lineage

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Mark is a number that a child hands down to all its descendants. It is kept
// as the soft limit on file locks, which Linux has not enforced since 2.4,
// which fork, exec and setuid leave alone, and which anyone can read in /proc.
type Mark uint64

// A Family is the random upper part that the marks of one process share.
type Family uint64

const (
	serialBits = 26
	// markBit keeps marks clear of limits that people set.
	markBit = 1 << 62
	// spared belongs to no family.
	spared Mark = markBit - 1
)

// OwnFamily is that of the marks which this process makes.
var OwnFamily = sync.OnceValue(func() Family { return Family((markBit | rand.Uint64N(markBit)) >> serialBits) })

// Has reports whether the mark is one of the family's.
func (f Family) Has(m Mark) bool { return Family(m>>serialBits) == f }

var serial atomic.Uint64

// NewMark returns a mark for one child.
func NewMark() (Mark, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return 0, err
	}
	mark := uint64(OwnFamily())<<serialBits | serial.Add(1)%(1<<serialBits)
	if limit.Max < mark {
		return 0, fmt.Errorf("the hard limit on file locks is %d, and bpfsh needs it lifted to follow descendants: ulimit -x unlimited", limit.Max)
	}
	return Mark(mark), nil
}

// Put marks a process, which must be a child that has not been reaped.
func (m Mark) Put(pid int) error {
	_, err := m.swap(pid)
	return err
}

// Bequeath marks every child that this process makes while fork runs, on
// whichever thread.
func (m Mark) Bequeath(fork func() error) error {
	before, err := m.swap(0)
	if err != nil {
		return err
	}
	defer before.Put(0) //nolint:errcheck // it was the limit a moment ago
	return fork()
}

// Spare has this process passed over when the bpfsh above its own ends its
// descendants. It is for one that cleans up and then ends by itself.
func Spare() error { return spared.Put(0) }

func (m Mark) swap(pid int) (before Mark, err error) {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit); err != nil {
		return 0, err
	}
	return Mark(limit.Cur), unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: limit.Max}, nil)
}
