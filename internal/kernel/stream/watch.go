package stream

import (
	"os"

	"golang.org/x/sys/unix"
)

// watchCopy is watch for a descriptor that stays the caller's.
func watchCopy(fd int, wake func()) (*os.File, error) {
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return watch(duplicate, wake)
}

// watch takes over fd, and calls wake each time the kernel signals it until the
// file is closed. Go's poller is edge-triggered, so records that merely wait in
// a buffer wake nobody.
func watch(fd int, wake func()) (*os.File, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "stream")
	raw, err := file.SyscallConn()
	if err != nil {
		file.Close()
		return nil, err
	}
	if wake != nil {
		go func() { _ = raw.Read(func(uintptr) bool { wake(); return false }) }()
	}
	return file, nil
}
