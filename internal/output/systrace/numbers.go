package systrace

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

// A writer appends the text of one call's arguments. An argument for which it writes nothing is left out.
type writer struct {
	tables *tables
	out    []byte
	limit  int
	*call
	args   [6]uint64
	index  int // of the argument that is being written
	result int64
	// written says that the call wrote this argument. memory is then as at the return.
	written bool
	memory  memory
	// answered is the memory as a call returned more than 0, for those that mark what is ready in their arguments.
	answered memory
}

func (w *writer) text(parts ...string) {
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}

func (w *writer) int(n int64)   { w.out = strconv.AppendInt(w.out, n, 10) }
func (w *writer) uint(n uint64) { w.out = strconv.AppendUint(w.out, n, 10) }

func (w *writer) hex(n uint64) {
	if n != 0 {
		w.text("0x")
	}
	w.out = strconv.AppendUint(w.out, n, 16)
}

func (w *writer) pointer(address uint64) {
	if address == 0 {
		w.text("NULL")
	} else {
		w.hex(address)
	}
}

func (w *writer) long(n uint64) {
	if w.word == 4 {
		n = uint64(int32(n))
	}
	w.int(int64(n))
}

func (w *writer) mode(n uint64) {
	digits := strconv.FormatUint(n&0xffff, 8)
	w.text("000"[:max(1, 3-len(digits))], digits)
}

func (w *writer) fileMode(n uint64) {
	if name := w.tables.choices["file_type"].name(n >> 12 & 0xf); name != "" {
		w.text(name, "|")
		n &= 0o7777
	}
	w.mode(n)
}

func (w *writer) signal(n uint64) {
	if name := sysnames.Signal(int(int32(n))); name != "" {
		w.text(name)
	} else {
		w.int(int64(int32(n)))
	}
}

func (w *writer) openFlags(n uint64) {
	w.choice("access_mode", n&unix.O_ACCMODE)
	w.moreFlags("open_bits", uint64(uint32(n))&^unix.O_ACCMODE)
}

func (w *writer) fcntlArgument(n uint64) {
	switch uint32(w.args[1]) {
	case unix.F_GETFD, unix.F_GETFL, unix.F_GETOWN, unix.F_GETSIG, unix.F_GETLEASE, unix.F_GETPIPE_SZ, unix.F_GET_SEALS:
	case unix.F_SETFD:
		w.flags("fd_bits", uint64(uint32(n)))
	case unix.F_SETFL:
		w.openFlags(n)
	case unix.F_DUPFD, unix.F_DUPFD_CLOEXEC, unix.F_SETOWN, unix.F_SETPIPE_SZ:
		w.int(int64(int32(n)))
	default:
		w.hex(n)
	}
}

const futexPrivate, futexRealtime = 128, 256

// futexIs reports whether the call's operation is one of these.
func (w *writer) futexIs(names ...string) bool {
	return slices.Contains(names, w.tables.choices["futex_op"].name(w.args[1]&(futexPrivate-1)))
}

func numberKinds() map[string]func(*writer, uint64) {
	return map[string]func(*writer, uint64){
		"unused":         func(*writer, uint64) {},
		"int":            func(w *writer, n uint64) { w.int(int64(int32(n))) },
		"uint":           func(w *writer, n uint64) { w.uint(uint64(uint32(n))) },
		"long":           (*writer).long,
		"offset":         (*writer).long,
		"ulong":          (*writer).uint,
		"hex":            (*writer).hex,
		"wide_hex":       (*writer).hex,
		"pointer":        (*writer).pointer,
		"mode":           (*writer).mode,
		"file_mode":      (*writer).fileMode,
		"signal":         (*writer).signal,
		"open_flags":     (*writer).openFlags,
		"fcntl_argument": (*writer).fcntlArgument,
		"dirfd": func(w *writer, n uint64) {
			if int32(n) == unix.AT_FDCWD {
				w.text("AT_FDCWD")
			} else {
				w.int(int64(int32(n)))
			}
		},
		"new_mode": func(w *writer, n uint64) {
			if w.args[w.index-1]&(unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY) != 0 {
				w.mode(n)
			}
		},
		"clone_flags": func(w *writer, n uint64) {
			if bits := n &^ unix.CSIGNAL; bits == n {
				w.flags("unshare_flags", bits)
				return
			} else if bits != 0 {
				w.flags("unshare_flags", bits)
				w.text("|")
			}
			w.signal(n & unix.CSIGNAL)
		},
		"socket_type": func(w *writer, n uint64) {
			w.choice("socket_kind", n&0xf)
			w.moreFlags("socket_flags", uint64(uint32(n))&^0xf)
		},
		"protocol": func(w *writer, n uint64) {
			w.choice(map[uint32]string{unix.AF_INET: "ip_protocol", unix.AF_INET6: "ip_protocol", unix.AF_NETLINK: "netlink"}[uint32(w.args[0])], n)
		},
		"option": func(w *writer, n uint64) {
			w.choice(map[uint32]string{
				unix.SOL_SOCKET: "socket_option", unix.SOL_TCP: "tcp_option", unix.SOL_IP: "ip_option", unix.SOL_IPV6: "ipv6_option",
			}[uint32(w.args[1])], n)
		},
		"futex": func(w *writer, n uint64) {
			w.choice("futex_op", n&^(futexPrivate|futexRealtime))
			if n&futexPrivate != 0 {
				w.text("_PRIVATE")
			}
			if n&futexRealtime != 0 {
				w.text("|FUTEX_CLOCK_REALTIME")
			}
		},
		"futex_value": func(w *writer, n uint64) { w.uint(uint64(uint32(n))) },
		"futex_address": func(w *writer, n uint64) {
			if w.futexIs("FUTEX_REQUEUE", "FUTEX_CMP_REQUEUE", "FUTEX_WAKE_OP", "FUTEX_WAIT_REQUEUE_PI", "FUTEX_CMP_REQUEUE_PI") {
				w.pointer(n)
			}
		},
		"futex_last": func(w *writer, n uint64) {
			if w.futexIs("FUTEX_CMP_REQUEUE", "FUTEX_WAKE_OP", "FUTEX_WAIT_BITSET", "FUTEX_WAKE_BITSET", "FUTEX_CMP_REQUEUE_PI") {
				w.hex(uint64(uint32(n)))
			}
		},
	}
}
