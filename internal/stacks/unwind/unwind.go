// Package unwind takes stacks in the kernel, and stores each distinct one once.
//
// The kernel's half is Starlark, which the compiler inlines into a probe. It keeps
// nothing about processes: it finds an address's file in the kernel's own tree of
// mappings, and the file's table by its inode. So forks, execs and dlopen need no
// following. Where a file has no table yet, the probe keeps the stack's memory in a
// map and gives a ticket in place of the stack's id. This half then loads the table,
// and has the kernel finish the walk.
package unwind

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/ringbuf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
)

// Unwinder serves all the probes of a session. It has nothing in the kernel until
// one is loaded, nor after Close, and may then be used again.
type Unwinder struct {
	*Store
	history *images.History
	maps    *kernelMaps
	library starlark.StringDict

	stop    context.CancelFunc
	running context.Context
	workers sync.WaitGroup
	rings   []*ringbuf.Reader

	mutex            sync.Mutex // guards what follows
	tables           tables
	resume, identify helper
	losses           map[Reason]int
	failure          error // the first that nobody has been told of
}

// New returns an unwinder that calls opened whenever it starts to take kernel or user stacks.
func New(history *images.History, opened func(user bool)) *Unwinder {
	u := &Unwinder{history: history, maps: newKernelMaps(), losses: map[Reason]int{}}
	u.Store, u.tables.maps, u.tables.numbered = newStore(u.maps), u.maps, map[uint16]*images.Held{}
	u.running, u.stop = context.WithCancel(context.Background())
	u.maps.storing.opened = func() error {
		opened(false)
		u.setOpen(true)
		return u.serve(u.maps.wakeups, func(uint64) error { return u.makeRoom() })
	}
	u.maps.walking.opened = func() error {
		opened(true)
		return u.startWalking()
	}
	return u
}

// work runs a job beside the script.
func (u *Unwinder) work(job func(context.Context) error) {
	running := u.running
	u.workers.Go(func() {
		err := func() (err error) {
			defer fault.Recover(&err)
			return job(running)
		}()
		u.locked(func() error { return err })
	})
}

// serve calls handle with each word that probes write to a ring, and with 0 after a quiet second.
func (u *Unwinder) serve(m *lazyMap, handle func(uint64) error) error {
	ring, err := m.Handle()
	if err != nil {
		return err
	}
	reader, err := ringbuf.NewReader(ring)
	if err != nil {
		return err
	}
	u.rings = append(u.rings, reader)
	u.work(func(context.Context) error {
		for record := new(ringbuf.Record); ; {
			reader.SetDeadline(time.Now().Add(time.Second))
			var word uint64
			switch err := reader.ReadInto(record); {
			case err == nil:
				word = binary.NativeEndian.Uint64(record.RawSample)
			case errors.Is(err, os.ErrClosed):
				return nil
			case !errors.Is(err, os.ErrDeadlineExceeded):
				return err
			}
			if err := handle(word); err != nil {
				u.locked(func() error { return err })
			}
		}
	})
	return nil
}

func (u *Unwinder) startWalking() error {
	if err := u.maps.storing.open(); err != nil {
		return err
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if err := u.tables.start(); err != nil {
		return err
	}
	return u.serve(u.maps.tickets, func(ticket uint64) error {
		u.mutex.Lock()
		defer u.mutex.Unlock()
		return errors.Join(u.finish(ticket), u.tables.retry(), u.tables.python.take(time.Second))
	})
}

// Walking reports whether a probe that takes user stacks has been loaded.
func (u *Unwinder) Walking() bool { return u.maps.walking.isOpen }

// locked runs a job with the mutex, and keeps its error for Losses.
func (u *Unwinder) locked(job func() error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if err := job(); u.failure == nil {
		u.failure = err
	}
}

// run has the kernel run a helper on a request, which it then holds the result of.
func (u *Unwinder) run(h *helper, r *request) error {
	if h.loaded == nil {
		loaded, err := loader.New(btf.NewCache()).Load(h.code, loader.Target{Type: ebpf.RawTracepoint})
		if err != nil {
			return err
		}
		h.loaded = loaded.Program
	}
	if err := u.maps.request.put(0, *r); err != nil {
		return err
	}
	_, err := h.loaded.Run(nil)
	if err == nil {
		*r, _, err = u.maps.request.get(0)
	}
	return err
}

// Losses returns, since the last call, how many postponed stacks turned out to be
// broken, which no probe can count, and the first failure to serve the probes.
func (u *Unwinder) Losses() (map[Reason]int, error) {
	u.locked(u.finishAll)
	u.mutex.Lock()
	defer u.mutex.Unlock()
	losses, failure := u.losses, u.failure
	u.losses, u.failure = map[Reason]int{}, nil
	return losses, failure
}

// Close releases all that is in the kernel. Stacks stay readable.
func (u *Unwinder) Close() (err error) {
	u.stop()
	for _, ring := range u.rings {
		err = errors.Join(err, ring.Close())
	}
	u.workers.Wait()
	u.rings = nil
	u.running, u.stop = context.WithCancel(context.Background())

	u.mutex.Lock()
	defer u.mutex.Unlock()
	err = errors.Join(err, u.finishAll(), u.close(), u.tables.python.close())
	u.ReleaseFiles(func(*images.Held) bool { return true })
	for _, h := range []*helper{&u.resume, &u.identify} {
		err = errors.Join(err, h.loaded.Close(), h.private.close())
		h.loaded = nil
	}
	return errors.Join(err, u.maps.walking.close(), u.maps.storing.close())
}
