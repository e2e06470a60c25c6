package tests

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from linux/io_uring.h.
const (
	opNop, opFsync, opAccept, opConnect, opOpenat = 0, 3, 13, 16, 18
	opStatx, opRead, opWrite, opOpenat2           = 21, 22, 23, 28

	sqeLink, sqeAsync, sqeSkipSuccess = 1 << 2, 1 << 4, 1 << 6

	setupSQPoll                           = 1 << 1
	enterGetEvents, enterWakeUp           = 1, 2
	registerFiles, registerPersonality    = 2, 9
	acceptMultishot                       = 1
	anySlot                               = 1<<32 - 1
	ringEntries, ringCompletions, ringMap = 8, 16, 4096
	requestsOffset                        = 0x10000000
)

// ringRequest is struct io_uring_sqe.
type ringRequest struct {
	opcode, flags       uint8
	priority            uint16
	fd                  int32
	offset, address     uint64
	length, opFlags     uint32
	userData            uint64
	buffer, personality uint16
	slot                uint32
	_                   [2]uint64
}

// ringParameters is struct io_uring_params.
type ringParameters struct {
	_       [2]uint32
	flags   uint32
	_       [7]uint32
	_       uint32
	sqTail  uint32
	_       [4]uint32
	sqArray uint32
	_       [3]uint32
	cqHead  uint32
	cqTail  uint32
	_       [3]uint32
	cqes    uint32
	_       [4]uint32
}

// ring is as much of io_uring as the workloads need.
type ring struct {
	ringParameters
	fd       uintptr
	shared   []byte
	requests []ringRequest
}

func newRing(flags uint32) *ring {
	r := &ring{ringParameters: ringParameters{flags: flags}}
	r.fd = must(result(unix.Syscall(unix.SYS_IO_URING_SETUP, ringEntries, uintptr(unsafe.Pointer(&r.ringParameters)), 0)))
	mapAt := func(offset int64) []byte {
		return must(unix.Mmap(int(r.fd), offset, ringMap, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	}
	r.shared = mapAt(0)
	r.requests = unsafe.Slice((*ringRequest)(unsafe.Pointer(&mapAt(requestsOffset)[0])), ringEntries)
	for i := range uint32(ringEntries) {
		r.word(r.sqArray + 4*i).Store(i)
	}
	emptySlots := [8]int32{-1, -1, -1, -1, -1, -1, -1, -1}
	r.register(registerFiles, addressOf(&emptySlots), len(emptySlots))
	return r
}

func (r *ring) word(offset uint32) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.shared[offset]))
}

func (r *ring) register(what uintptr, address uint64, count int) uintptr {
	return must(result(unix.Syscall6(unix.SYS_IO_URING_REGISTER, r.fd, what, uintptr(address), uintptr(count), 0, 0)))
}

func (r *ring) enter(count int, flags uintptr) {
	must(result(unix.Syscall6(unix.SYS_IO_URING_ENTER, r.fd, uintptr(count), 0, flags, 0, 0)))
}

func (r *ring) submit(requests ...ringRequest) {
	tail := r.word(r.sqTail).Load()
	for _, request := range requests {
		r.requests[tail%ringEntries] = request
		tail++
	}
	r.word(r.sqTail).Store(tail)
	r.enter(len(requests), enterWakeUp)
}

// next waits for a completion, and gives its result.
func (r *ring) next() int32 {
	head := r.word(r.cqHead).Load()
	for head == r.word(r.cqTail).Load() {
		r.enter(0, enterGetEvents)
		time.Sleep(time.Millisecond)
	}
	defer r.word(r.cqHead).Add(1)
	return int32(r.word(r.cqes + head%ringCompletions*16 + 8).Load())
}

func (r *ring) do(request ringRequest) int32 {
	r.submit(request)
	return r.next()
}

// pinned keeps on the heap, where it never moves, what the kernel has an address of.
var pinned []any

func addressOf[T any](pointer *T) uint64 {
	pinned = append(pinned, pointer)
	return uint64(uintptr(unsafe.Pointer(pointer)))
}

func result(value, _ uintptr, errno unix.Errno) (uintptr, error) {
	if errno != 0 {
		return 0, errno
	}
	return value, nil
}
