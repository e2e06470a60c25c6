package attach

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// The library's own links are not used for perf events: they need tracefs
// mounted, fall back to probes that outlive the process, and hide the errno.

// linkEvent has a perf event run program, and gives the link to p.
func (p *probe) linkEvent(event *os.File, s site, program *ebpf.Program) (*os.File, error) {
	link, err := createLink(&struct {
		linkHead
		cookie uint64
	}{linkHead{uint32(program.FD()), uint32(event.Fd()), unix.BPF_PERF_EVENT, 0}, s.cookie})
	switch {
	case err == nil:
		p.handles = append(p.handles, link)
		return link, nil
	case errors.Is(err, unix.E2BIG):
		return nil, tooManyPrograms(s.Hook)
	case errors.Is(err, unix.EINVAL) && lacksPerfLinks():
		return nil, errNoPerfLinks
	}
	return nil, explain(err, s.Hook)
}

// lacksPerfLinks asks for the helper that came with them.
func lacksPerfLinks() bool { return errno.LacksHelper(asm.FnGetAttachCookie) }

var errNoPerfLinks = errno.Lacks("BPF links for tracepoints, kprobes, uprobes and perf events", "5.15")

// openTraceEvent opens the perf event of a tracepoint, kprobe or uprobe, for
// one process's memory or with pid 0 for all. Its programs run on every CPU,
// and whether or not it is enabled; left disabled, it costs no samples.
func openTraceEvent(attr unix.PerfEventAttr, pid int) (*os.File, error) {
	attr.Size, attr.Bits = uint32(unsafe.Sizeof(attr)), unix.PerfBitDisabled
	cpu := -1
	if pid == 0 {
		online, err := cpus.Online()
		if err != nil {
			return nil, err
		}
		pid, cpu = -1, online[0]
	}
	fd, err := unix.PerfEventOpen(&attr, pid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "perf event"), nil
}

// A pmu makes kprobes or uprobes that belong to a perf event.
type pmu uint32

// findPMU fails with fs.ErrNotExist if the kernel lacks it.
func findPMU(name string) (pmu, error) {
	text, err := os.ReadFile("/sys/bus/event_source/devices/" + name + "/type")
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32)
	return pmu(number), err
}

// open probes an offset from a symbol or in a file, or with no name an address.
func (p pmu) open(name string, at breakpoint, atReturn bool, pid int) (*os.File, error) {
	const semaphoreShift = 32
	attr := unix.PerfEventAttr{Type: uint32(p), Ext2: at.offset, Config: at.semaphore << semaphoreShift}
	if atReturn {
		attr.Config |= 1
	}
	if name != "" {
		text := cString(name)
		var pinned runtime.Pinner // the attributes hold its address as a number
		pinned.Pin(text)
		defer pinned.Unpin()
		attr.Ext1 = uint64(uintptr(text))
	}
	return openTraceEvent(attr, pid)
}
