package systrace

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

const (
	mostElements = 32
	sockaddrSize = 128
	pollfdSize   = 8
	fdSetSize    = 128
	epollSize    = int(unsafe.Sizeof(unix.EpollEvent{}))
	utsnameSize  = 65
)

// fixed is a pointer to a struct, whose size is 0 if its layout is not known.
func fixed(size func(*call) int, show func(w *writer, data []byte)) kind {
	return kind{
		copy: func(c *call, _ int) Copy { return Copy{Size: size(c), Most: size(c)} },
		show: func(w *writer, address uint64) {
			if data, ok := w.memory.at(address, size(w.call)); ok && len(data) > 0 {
				show(w, data)
			} else {
				w.pointer(address)
			}
		},
	}
}

func sized(size int) func(*call) int { return func(*call) int { return size } }
func words(n int) func(*call) int    { return func(c *call) int { return n * c.word } }
func times(n int) func(*call) int    { return func(c *call) int { return n * 2 * c.timeWord } }

// native is a pointer to a struct that is decoded only for 64-bit programs.
func native[T any](show func(*writer, *T)) kind {
	size := int(unsafe.Sizeof(*new(T)))
	return fixed(func(c *call) int { return size * (c.word / 8) }, func(w *writer, data []byte) {
		var value T
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), size), data)
		show(w, &value)
	})
}

func always(c Copy) func(*call, int) Copy { return func(*call, int) Copy { return c } }

func limited(shape Shape) func(*call, int) Copy {
	return func(_ *call, limit int) Copy { return Copy{Shape: shape, Count: NextArgument, Size: 1, Most: limit} }
}

// measured is a pointer whose length is the next argument, or if the call writes it, is behind that.
func measured(most int, show func(w *writer, data []byte)) kind {
	return kind{
		copy: always(Copy{Count: BehindNextArgument, Size: 1, Most: most}),
		show: func(w *writer, address uint64) {
			size := w.args[w.index+1]
			if length, ok := w.memory.at(size, 4); w.written && ok {
				size = number(length, 0, 4)
			}
			w.block(address, uint64(uint32(size)), most, show)
		},
	}
}

func (w *writer) block(address, size uint64, most int, show func(w *writer, data []byte)) {
	if data, ok := w.memory.at(address, int(min(size, uint64(most)))); ok && len(data) >= 2 {
		show(w, data)
	} else {
		w.pointer(address)
	}
}

func pointerKinds() map[string]kind {
	timespec := fixed(times(1), (*writer).timespec)
	return map[string]kind{
		"path":    {(*writer).path, always(Copy{Shape: String, Most: MostBytes})},
		"strings": {(*writer).strings, always(Copy{Shape: Strings, Most: MostBytes})},
		"data":    {func(w *writer, address uint64) { w.buffer(address, w.length(), w.limit) }, limited(Block)},
		"link": {
			func(w *writer, address uint64) { w.buffer(address, w.length(), MostBytes) },
			always(Copy{Count: NextArgument, Size: 1, Most: MostBytes}),
		},
		"vector": {func(w *writer, address uint64) { w.vector(address, uint64(uint32(w.args[w.index+1]))) }, limited(Vector)},
		"message": {
			fixed(words(7), (*writer).message).show,
			func(_ *call, limit int) Copy { return Copy{Shape: Message, Most: limit} },
		},
		"sockaddr": measured(sockaddrSize, (*writer).sockaddr),
		"option_value": measured(32, func(w *writer, data []byte) {
			if len(data) == 4 {
				w.intAt(data)
			} else {
				w.quote(data, len(data) < 32)
			}
		}),
		"pollfds": {(*writer).pollfds, always(Copy{Count: NextArgument, Size: pollfdSize, Most: mostElements * pollfdSize})},
		"epoll_events": {
			func(w *writer, address uint64) { w.list(address, w.length(), epollSize, mostElements, w.epollEvent) },
			always(Copy{Count: NextArgument, Size: epollSize, Most: mostElements * epollSize}),
		},
		"futex_timeout": {func(w *writer, address uint64) {
			if w.futexIs("FUTEX_WAIT", "FUTEX_WAIT_BITSET", "FUTEX_LOCK_PI", "FUTEX_LOCK_PI2", "FUTEX_WAIT_REQUEUE_PI") {
				timespec.show(w, address)
			} else if w.futexIs("FUTEX_REQUEUE", "FUTEX_CMP_REQUEUE", "FUTEX_WAKE_OP", "FUTEX_CMP_REQUEUE_PI") {
				w.uint(uint64(uint32(address)))
			}
		}, timespec.copy},
		"timespec": timespec,
		"two_times": fixed(times(2), func(w *writer, data []byte) {
			w.text("[")
			w.timespec(data)
			w.text(", ")
			w.timespec(data[len(data)/2:])
			w.text("]")
		}),
		"timeval":     fixed(words(2), (*writer).timeval),
		"fd_set":      {(*writer).selected, always(Copy{Size: fdSetSize, Most: fdSetSize})},
		"epoll_event": fixed(sized(epollSize), (*writer).epollEvent),
		"int_at":      fixed(sized(4), (*writer).intAt),
		"sigset":      fixed(sized(8), (*writer).sigset),
		"rlimit":      fixed(words(2), (*writer).rlimit),
		"rlimit64":    fixed(sized(16), (*writer).rlimit),
		"sigaction":   fixed(func(c *call) int { return 3*c.word + 8 }, (*writer).sigaction),
		"fd_pair": fixed(sized(8), func(w *writer, data []byte) {
			w.member("[", signed(data, 0, 4))
			w.member(", ", signed(data, 4, 4))
			w.text("]")
		}),
		"wait_status": fixed(sized(4), func(w *writer, data []byte) {
			w.text("[")
			w.status(unix.WaitStatus(number(data, 0, 4)))
			w.text("]")
		}),
		"rusage": fixed(words(5), func(w *writer, data []byte) {
			w.text("{ru_utime=")
			w.timeval(data)
			w.text(", ru_stime=")
			w.timeval(data[2*w.word:])
			w.member(", ru_maxrss=", signed(data, 4*w.word, w.word))
			w.text(", ...}")
		}),
		"open_how": fixed(sized(24), func(w *writer, data []byte) {
			w.text("{flags=")
			w.openFlags(number(data, 0, 8))
			w.text(", mode=")
			w.mode(number(data, 8, 8))
			w.text(", resolve=")
			w.hex(number(data, 16, 8))
			w.text("}")
		}),
		"clone_args": fixed(sized(40), func(w *writer, data []byte) {
			w.text("{flags=")
			w.flags("unshare_flags", number(data, 0, 8))
			w.text(", exit_signal=")
			w.signal(number(data, 32, 8))
			w.text(", ...}")
		}),
		"utsname": fixed(sized(3*utsnameSize), func(w *writer, data []byte) {
			for i, label := range []string{"{sysname=", ", nodename=", ", release="} {
				text, _, _ := bytes.Cut(data[i*utsnameSize:], []byte{0})
				w.text(label)
				w.quote(text, true)
			}
			w.text(", ...}")
		}),
		"statx": fixed(sized(48), func(w *writer, data []byte) {
			w.text("{stx_mode=")
			w.fileMode(number(data, 28, 2))
			w.member(", stx_size=", signed(data, 40, 8))
			w.text(", ...}")
		}),
		"stat": native(func(w *writer, s *unix.Stat_t) {
			w.text("{st_mode=")
			w.fileMode(uint64(s.Mode))
			if format := s.Mode & unix.S_IFMT; format == unix.S_IFCHR || format == unix.S_IFBLK {
				w.text(", st_rdev=makedev(")
				w.hex(uint64(unix.Major(s.Rdev)))
				w.text(", ")
				w.hex(uint64(unix.Minor(s.Rdev)))
				w.text(")")
			} else {
				w.member(", st_size=", s.Size)
			}
			w.text(", ...}")
		}),
		"statfs": native(func(w *writer, s *unix.Statfs_t) {
			w.text("{f_type=")
			w.hex(uint64(s.Type))
			w.member(", f_bsize=", s.Bsize)
			w.member(", f_blocks=", int64(s.Blocks))
			w.member(", f_bavail=", int64(s.Bavail))
			w.text(", ...}")
		}),
	}
}

func (w *writer) member(label string, value int64) {
	w.text(label)
	w.int(value)
}

func (w *writer) intAt(data []byte) {
	w.member("[", signed(data, 0, 4))
	w.text("]")
}

func (w *writer) timespec(data []byte) {
	w.member("{tv_sec=", signed(data, 0, w.timeWord))
	w.member(", tv_nsec=", signed(data, w.timeWord, w.word)) // a 32-bit program pads it
	w.text("}")
}

func (w *writer) timeval(data []byte) {
	w.member("{tv_sec=", signed(data, 0, w.word))
	w.member(", tv_usec=", signed(data, w.word, w.word))
	w.text("}")
}

func (w *writer) rlimit(data []byte) {
	size := len(data) / 2
	for i, label := range []string{"{rlim_cur=", ", rlim_max="} {
		if w.text(label); signed(data, i*size, size) == -1 {
			w.text("RLIM_INFINITY")
		} else {
			w.uint(number(data, i*size, size))
		}
	}
	w.text("}")
}

func (w *writer) epollEvent(data []byte) {
	w.text("{events=")
	w.flags("epoll_bits", number(data, 0, 4))
	w.text(", data=")
	w.hex(number(data, epollSize-8, 8))
	w.text("}")
}

func (w *writer) pollfds(address uint64) {
	_, isAnswered := w.answered.at(address, pollfdSize)
	if isAnswered {
		w.memory = w.answered
	}
	w.list(address, uint64(uint32(w.args[1])), pollfdSize, mostElements, func(data []byte) {
		w.member("{fd=", signed(data, 0, 4))
		w.text(", events=")
		w.flags("poll_events", number(data, 4, 2))
		if ready := number(data, 6, 2); isAnswered && ready != 0 {
			w.text(", revents=")
			w.flags("poll_events", ready)
		}
		w.text("}")
	})
}

// selected writes the descriptors that select was asked about, and then those that were ready.
func (w *writer) selected(address uint64) {
	asked, ok := w.memory.at(address, fdSetSize)
	if !ok {
		w.pointer(address)
		return
	}
	w.fdSet(asked)
	if ready, ok := w.answered.at(address, fdSetSize); ok {
		w.text(" => ")
		w.fdSet(ready)
	}
}

func (w *writer) fdSet(data []byte) {
	count, separator := int(int32(w.args[0])), ""
	w.text("[")
	for fd := range min(count, 8*len(data)) {
		if data[fd/8]>>(fd%8)&1 != 0 {
			w.member(separator, int64(fd))
			separator = " "
		}
	}
	if count > 8*len(data) {
		w.text(" ...")
	}
	w.text("]")
}

// sigset writes a set that has most signals as those that it lacks.
func (w *writer) sigset(data []byte) {
	set, separator := number(data, 0, 8), ""
	if bits.OnesCount64(set) > 42 {
		w.text("~")
		set = math.MaxUint64 &^ set
	}
	w.text("[")
	for ; set != 0; set &= set - 1 {
		w.text(separator, strings.TrimPrefix(sysnames.Signal(bits.TrailingZeros64(set)+1), "SIG"))
		separator = " "
	}
	w.text("]")
}

func (w *writer) sigaction(data []byte) {
	w.text("{sa_handler=")
	if handler := number(data, 0, w.word); handler < 2 {
		w.text([]string{"SIG_DFL", "SIG_IGN"}[handler])
	} else {
		w.hex(handler)
	}
	w.text(", sa_mask=")
	w.sigset(data[3*w.word:])
	w.text(", sa_flags=")
	w.flags("action_flags", number(data, w.word, 4))
	w.text("}")
}

func (w *writer) status(s unix.WaitStatus) {
	switch {
	case s.Exited():
		w.member("exited with ", int64(s.ExitStatus()))
	case s.Signaled():
		w.text("killed by ")
		if w.signal(uint64(s.Signal())); s.CoreDump() {
			w.text(" (core dumped)")
		}
	case s.Stopped():
		w.text("stopped by ")
		w.signal(uint64(s.StopSignal()))
	default:
		w.text("continued")
	}
}

func (w *writer) sockaddr(data []byte) {
	family := number(data, 0, 2)
	w.text("{sa_family=")
	w.choice("family", family)
	switch {
	case family == unix.AF_INET && len(data) >= 8:
		w.member(", sin_port=", int64(binary.BigEndian.Uint16(data[2:])))
		w.text(", sin_addr=", netip.AddrFrom4([4]byte(data[4:])).String())
	case family == unix.AF_INET6 && len(data) >= 24:
		w.member(", sin6_port=", int64(binary.BigEndian.Uint16(data[2:])))
		w.text(", sin6_addr=", netip.AddrFrom16([16]byte(data[8:])).String())
	case family == unix.AF_NETLINK && len(data) >= 12:
		w.member(", nl_pid=", int64(number(data, 4, 4)))
		w.text(", nl_groups=")
		w.hex(number(data, 8, 4))
	case family == unix.AF_UNIX && len(data) > 2 && data[2] == 0:
		w.text(", sun_path=@")
		w.quote(data[3:], true)
	case family == unix.AF_UNIX && len(data) > 2:
		path, _, _ := bytes.Cut(data[2:], []byte{0})
		w.text(", sun_path=")
		w.quote(path, true)
	case len(data) > 2:
		w.text(", sa_data=")
		w.quote(data[2:], true)
	}
	w.text("}")
}

func (w *writer) message(data []byte) {
	word := func(i int) uint64 { return number(data, i*w.word, w.word) }
	w.text("{msg_name=")
	w.block(word(0), uint64(uint32(word(1))), sockaddrSize, (*writer).sockaddr)
	w.text(", msg_iov=")
	w.vector(word(2), word(3))
	w.member(", msg_controllen=", int64(word(5)))
	if w.written {
		w.text(", msg_flags=")
		w.flags("message_flags", uint64(uint32(word(6))))
	}
	w.text("}")
}
