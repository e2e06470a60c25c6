package cpus

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// hotplug shares one socket among all who wait, as a script may hold thousands of counters.
var hotplug struct {
	joining  sync.Mutex // guards listener
	listener io.Closer
	calling  sync.Mutex // guards waiters, and is held while they are called
	waiters  map[*waiter]bool
}

type waiter struct{ changed func() }

// OnHotplug calls changed, from another goroutine, soon after a CPU goes online
// or offline. Closing the result ends that, and waits for a call in progress.
func OnHotplug(changed func()) (io.Closer, error) {
	hotplug.joining.Lock()
	defer hotplug.joining.Unlock()
	hotplug.calling.Lock()
	defer hotplug.calling.Unlock()
	if hotplug.listener == nil {
		listener, err := listenForHotplug(callWaiters)
		if err != nil {
			return nil, err
		}
		hotplug.listener, hotplug.waiters = listener, map[*waiter]bool{}
	}
	w := &waiter{changed}
	hotplug.waiters[w] = true
	return w, nil
}

func callWaiters() {
	hotplug.calling.Lock()
	defer hotplug.calling.Unlock()
	for w := range hotplug.waiters {
		w.changed()
	}
}

func (w *waiter) Close() error {
	hotplug.joining.Lock()
	defer hotplug.joining.Unlock()
	hotplug.calling.Lock()
	last := hotplug.waiters[w] && len(hotplug.waiters) == 1
	delete(hotplug.waiters, w)
	hotplug.calling.Unlock()
	if !last {
		return nil
	}
	listener := hotplug.listener
	hotplug.listener = nil
	return listener.Close()
}

func listenForHotplug(changed func()) (io.Closer, error) {
	const kernelGroup = 1
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: kernelGroup}); err != nil {
		unix.Close(fd)
		return nil, err
	}
	listener := &hotplugListener{os.NewFile(uintptr(fd), "uevents"), make(chan struct{})}
	go listener.listen(changed)
	return listener, nil
}

type hotplugListener struct {
	socket *os.File
	done   chan struct{}
}

func (l *hotplugListener) listen(changed func()) {
	defer close(l.done)
	start := make([]byte, 64) // of a message, which is ACTION@DEVICE
	for {
		switch n, err := l.socket.Read(start); {
		case errors.Is(err, unix.ENOBUFS): // messages were dropped
			changed()
		case err != nil:
			return
		case bytes.Contains(start[:n], []byte("@/devices/system/cpu/cpu")):
			changed()
		}
	}
}

func (l *hotplugListener) Close() error {
	err := l.socket.Close()
	<-l.done
	return err
}
