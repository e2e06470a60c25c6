package tests

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// inEachPlace has requests run in the submitter, in a worker and in a polling thread.
func inEachPlace(work func(r *ring, flags uint8)) {
	renameThread("ringer")
	work(newRing(0), 0)
	work(newRing(0), sqeAsync)
	work(newRing(setupSQPoll), 0)
}

func pathRequest(opcode, flags uint8, path string) ringRequest {
	request := ringRequest{opcode: opcode, flags: flags, fd: unix.AT_FDCWD, address: addressOf(must(unix.BytePtrFromString(path)))}
	switch opcode {
	case opStatx:
		request.offset = addressOf(new(unix.Statx_t))
	case opOpenat2:
		request.offset, request.length = addressOf(&unix.OpenHow{Flags: unix.O_WRONLY}), unix.SizeofOpenHow
	}
	return request
}

func ringPathsWorkload() {
	inEachPlace(func(r *ring, flags uint8) {
		for _, opcode := range []uint8{opOpenat, opStatx} {
			r.do(pathRequest(opcode, flags, longPath))
			r.do(pathRequest(opcode, flags, "/nonesuch"))
			r.do(pathRequest(opcode, flags, ""))

			quiet := pathRequest(opcode, flags|sqeSkipSuccess|sqeLink, "/dev/random")
			if opcode == opOpenat {
				quiet.slot = 3 + 1
			}
			r.submit(quiet, ringRequest{opcode: opNop})
			r.next()
		}
		r.do(pathRequest(opOpenat2, flags, "/dev/full"))
		r.submit(pathRequest(opOpenat, flags|sqeSkipSuccess|sqeLink, "/first"), pathRequest(opOpenat, flags, "/second"))
		r.next()
	})

	// These overflow the ring, and all have the same user data.
	r := newRing(0)
	for range ringCompletions + 4 {
		r.submit(pathRequest(opOpenat, 0, "/dev/urandom"))
	}
	for range ringCompletions + 4 {
		r.next()
	}
}

func TestToolsSeeRingPaths(t *testing.T)      { onThisKernel(t, checkRingPaths) }
func TestGuestToolsSeeRingPaths(t *testing.T) { onGuestKernel(t, checkRingPaths) }

func checkRingPaths(t *testing.T) {
	opens, stats := traceWorkload(t, "opensnoop", "ring paths").where("comm", "ringer"), traceWorkload(t, "statsnoop", "ring paths")
	for _, rows := range []toolRows{opens, stats} {
		rows.expect(t, 3, "path", longPath, "error", nil, "comm", "ringer")
		rows.expect(t, 3, "path", "/dev/random", "error", nil, "comm", "ringer")
		rows.expect(t, 3, "path", "/nonesuch", "error", "ENOENT")
		rows.expect(t, 3, "path", "", "error", "ENOENT")
	}
	stats.expect(t, 12, "call", "statx")
	opens.expect(t, 41)
	opens.expect(t, 3, "path", "/dev/random", "fd", nil, "slot", 3)
	opens.expect(t, 3, "path", "/dev/full", "mode", "w", "error", nil)
	opens.expect(t, 3, "path", "/first", "error", "ENOENT")
	opens.expect(t, 3, "path", "/second", "error", "ECANCELED")
	descriptors := map[float64]bool{}
	for _, row := range opens.where("path", "/dev/urandom") {
		descriptors[row.number("fd")] = true
	}
	if len(descriptors) != ringCompletions+4 {
		t.Errorf("want %d descriptors for /dev/urandom:\n%s", ringCompletions+4, opens)
	}
}

// listenAnywhere gives a listener on loopback, and a request that connects to it.
func listenAnywhere() (listener int32, connect func(flags uint8) ringRequest) {
	fd := tcpSocket(unix.AF_INET, unix.IPPROTO_TCP)
	succeed(unix.Bind(fd, loopback(unix.AF_INET, 0)))
	succeed(unix.Listen(fd, 8))
	port := uint16(must(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port)
	address := addressOf(&unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port<<8 | port>>8, Addr: [4]byte{127, 0, 0, 1}})
	return int32(fd), func(flags uint8) ringRequest {
		client := int32(tcpSocket(unix.AF_INET, unix.IPPROTO_TCP))
		return ringRequest{opcode: opConnect, flags: flags, fd: client, address: address, offset: unix.SizeofSockaddrInet4}
	}
}

// ringSocketsWorkload makes six connections in each place.
func ringSocketsWorkload() {
	inEachPlace(func(r *ring, flags uint8) {
		for _, slot := range []uint32{0, 5 + 1} {
			listener, connect := listenAnywhere()
			r.do(connect(flags))
			r.do(ringRequest{opcode: opAccept, flags: flags, fd: listener, slot: slot})
		}
		for _, slot := range []uint32{0, anySlot} {
			listener, connect := listenAnywhere()
			r.submit(ringRequest{opcode: opAccept, priority: acceptMultishot, fd: listener, slot: slot, userData: uint64(listener)})
			for range 2 {
				r.do(connect(flags))
				r.next()
			}
		}
	})
}

// ringServerWorkload has its accept waiting from before the tool starts.
func ringServerWorkload() {
	r := newRing(0)
	listener, connect := listenAnywhere()
	r.submit(ringRequest{opcode: opAccept, priority: acceptMultishot, fd: listener, userData: 1})
	pauseWorkload()
	for range 3 {
		r.do(connect(0))
		r.next()
	}
}

func TestToolsSeeRingSockets(t *testing.T)      { onThisKernel(t, checkRingSockets) }
func TestGuestToolsSeeRingSockets(t *testing.T) { onGuestKernel(t, checkRingSockets) }

func checkRingSockets(t *testing.T) {
	traceWorkload(t, "tcpconnect", "ring sockets").expect(t, 18).expect(t, 18, "comm", "ringer")
	ports := map[string]bool{}
	for _, row := range traceWorkload(t, "tcpaccept", "ring sockets").expect(t, 18).expect(t, 18, "comm", "ringer") {
		ports[fmt.Sprint(row["lport"], row["rport"])] = true
	}
	if len(ports) != 18 {
		t.Errorf("want 18 different connections: %v", ports)
	}
	pid, finish := startPaused(t, "ring server")
	watch(t, fmt.Sprint("tcpaccept --pid ", pid), finish).expect(t, 3).expect(t, 3, "pid", strconv.Itoa(pid))
}

// ringQuietAcceptWorkload accepts a connection and gets no completion for it.
func ringQuietAcceptWorkload() {
	r := newRing(0)
	listener, connect := listenAnywhere()
	r.do(connect(0))
	r.submit(ringRequest{opcode: opAccept, flags: sqeSkipSuccess | sqeLink, fd: listener, slot: 1}, ringRequest{opcode: opNop})
	r.next()
}

func TestToolsSeeAQuietAccept(t *testing.T)      { onThisKernel(t, checkQuietAccept) }
func TestGuestToolsSeeAQuietAccept(t *testing.T) { onGuestKernel(t, checkQuietAccept) }

func checkQuietAccept(t *testing.T) {
	stdout, stderr := runTool(t, "tcpaccept --json", workload("ring quiet accept"), 0)
	shown, counted := len(parseJSONLines(t, stdout)), strings.Count(stderr, "warning: 1 io_uring requests are left out")
	if shown+counted != 1 || inGuest() && shown != 1 {
		t.Errorf("want it shown, or counted where there are no kprobes:\n%s%s", stdout, stderr)
	}
}

// ringFilesWorkload has, in each place, 2 opens, 2 reads, 2 writes and an fsync.
func ringFilesWorkload() {
	inEachPlace(func(r *ring, flags uint8) {
		open, data := pathRequest(opOpenat, flags, "/dev/shm"), addressOf(new([8]byte))
		open.opFlags, open.length = unix.O_TMPFILE|unix.O_RDWR, 0o600
		fd := r.do(open)
		r.do(ringRequest{opcode: opWrite, flags: flags, fd: fd, address: data, length: 8})
		r.do(ringRequest{opcode: opRead, flags: flags, fd: fd, address: data, length: 8})
		r.do(ringRequest{opcode: opFsync, flags: flags, fd: fd})
		r.do(ringRequest{opcode: opRead, flags: flags, fd: -1, address: data, length: 8})

		// This read has to wait, and so is tried twice.
		var pipe [2]int
		succeed(unix.Pipe(pipe[:]))
		r.submit(ringRequest{opcode: opRead, flags: flags, fd: int32(pipe[0]), address: data, length: 8})
		r.do(ringRequest{opcode: opWrite, flags: flags, fd: int32(pipe[1]), address: data, length: 8})
		r.next()

		// The thread's credentials are replaced, so the request borrows the old ones.
		open.personality = uint16(r.register(registerPersonality, 0, 0))
		succeed(unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0))
		r.do(open)
	})
}

// otherFilesWorkload has 2 opens, 2 reads and a write, none by the usual calls.
func otherFilesWorkload() {
	must(unix.Open("/dev/shm", unix.O_PATH, 0))
	fd := must(unix.Open("/dev/shm", unix.O_TMPFILE|unix.O_RDWR, 0o600))
	must(unix.Sendfile(fd, fd, nil, 1))

	type controlBlock struct {
		_  [5]uint32 // of which the fifth is the command, 0 for a read
		fd uint32
		_  [5]uint64
	}
	context, block := new(uintptr), addressOf(&controlBlock{fd: uint32(fd)})
	must(result(unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(addressOf(context)), 0)))
	must(result(unix.Syscall(unix.SYS_IO_SUBMIT, *context, 1, uintptr(addressOf(&block)))))
}

// Every workload reads and opens a little as it starts, so these begin after that.
func TestGuestToolsSeeRingFiles(t *testing.T) {
	testenv.RequireGuest(t)
	pid, finish := startPaused(t, "stop", "ring files", "other files")
	rows := watch(t, fmt.Sprint("vfsstat --interval 1000 --pid ", pid), finish)
	rows.expect(t, 1, "open", "8", "read", "8", "write", "7", "fsync", "3")
}

// stopWorkload is like pause, but goes on without a read.
func stopWorkload() {
	fmt.Println("ready")
	for input := []unix.PollFd{{Fd: int32(os.Stdin.Fd())}}; input[0].Revents == 0; {
		_, _ = unix.Poll(input, -1) // a signal may interrupt it
	}
}
