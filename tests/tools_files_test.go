package tests

import (
	"os"
	"os/exec"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// These are the workloads of the tools for files and caches.

const (
	knownFile = "/memfd:known (deleted)"
	toolMount = "/dev/shm/ext4"
)

var known int

// knownFileWorkload makes 5 writes of 358 bytes in all, 4 reads of 218, and 2 fsyncs.
func knownFileWorkload() {
	renameThread("filer")
	known = must(unix.MemfdCreate("known", 0))
	for range 3 {
		must(unix.Write(known, make([]byte, 100)))
	}
	must(unix.Writev(known, [][]byte{make([]byte, 20), make([]byte, 30)}))
	for range 2 {
		must(unix.Pread(known, make([]byte, 100), 0))
	}
	succeed(unix.Fsync(known))

	// A pipe is no file, so this is a read alone.
	var pipe [2]int
	succeed(unix.Pipe(pipe[:]))
	must(unix.Splice(known, new(int64), pipe[1], nil, 10, 0))
	must(unix.Read(pipe[0], make([]byte, 10)))

	r, data := newRing(0), addressOf(new([8]byte))
	r.do(ringRequest{opcode: opWrite, fd: int32(known), address: data, length: 8})
	r.do(ringRequest{opcode: opRead, flags: sqeAsync, fd: int32(known), address: data, length: 8})
	r.do(ringRequest{opcode: opFsync, fd: int32(known)})
}

// aioWorkload reads 7 more bytes of the known file.
func aioWorkload() {
	type controlBlock struct {
		_               [5]uint32 // of which the fifth is the command, 0 for a read
		fd              uint32
		address, length uint64
		_               [3]uint64
	}
	context := new(uintptr)
	block := addressOf(&controlBlock{fd: uint32(known), address: addressOf(new([7]byte)), length: 7})
	must(result(unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(addressOf(context)), 0)))
	must(result(unix.Syscall(unix.SYS_IO_SUBMIT, *context, 1, uintptr(addressOf(&block)))))
}

var formatToolDisk = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("sh", "-c", "modprobe brd && mke2fs -q -F -t ext4 -b 4096 -O ^has_journal /dev/ram0").CombinedOutput()
})

// mountToolDisk mounts an ext4 in memory at toolMount, with nothing of it in the caches.
func mountToolDisk(t *testing.T) {
	if output, err := formatToolDisk(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	succeed(os.MkdirAll(toolMount, 0o700))
	succeed(unix.Mount("/dev/ram0", toolMount, "ext4", unix.MS_NOATIME|unix.MS_LAZYTIME, ""))
	t.Cleanup(func() { succeed(unix.Unmount(toolMount, unix.MNT_DETACH)) })
}

// writePages returns a new file on toolMount, whose pages are dirty.
func writePages(name string, count int) (fd int) {
	fd = must(unix.Open(toolMount+"/"+name, unix.O_CREAT|unix.O_RDWR, 0o600))
	must(unix.Write(fd, make([]byte, count*os.Getpagesize())))
	return fd
}
