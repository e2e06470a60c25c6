package atomicfile

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Descriptor returns the inherited descriptor that a path such as /dev/stdout,
// /dev/fd/3 or /proc/self/fd/1 stands for.
func Descriptor(path string) (fd int, ok bool) {
	target, inPlace, err := resolve(path)
	if err != nil || !inPlace {
		return 0, false
	}
	dir, name := filepath.Split(target)
	if fd, err = strconv.Atoi(name); err != nil || !listsOwnDescriptors(dir+".") {
		return 0, false
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return fd, err == nil && flags&unix.FD_CLOEXEC == 0
}

func listsOwnDescriptors(dir string) bool {
	self, _ := filepath.EvalSymlinks("/proc/self")
	dir, _ = filepath.EvalSymlinks(dir)
	ofThread, _ := filepath.Match(self+"/task/*/fd", dir)
	return ofThread || dir == self+"/fd"
}

// writeDescriptor shares the descriptor's place in its file. Opening its path
// would start a second one, and each would write over the other's output.
func writeDescriptor(fd int, data []byte) error {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return writeAndClose(os.NewFile(uintptr(copied), ""), data)
}
