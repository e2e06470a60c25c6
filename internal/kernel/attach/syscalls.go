package attach

import (
	"encoding/binary"
	"errors"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// linkHead starts each form of bpf_attr.link_create.
type linkHead struct{ program, target, attachType, flags uint32 }

func bpf[T any](command uintptr, attr *T) (int, error) {
	for {
		fd, _, number := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
		switch number {
		case 0:
			return int(fd), nil
		case unix.EINTR:
		default:
			return -1, number
		}
	}
}

func createLink[T any](attr *T) (*os.File, error) {
	fd, err := bpf(unix.BPF_LINK_CREATE, attr)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "bpf link"), nil
}

// Where struct bpf_link_info holds the count of misses.
const multiMissedAt, kprobeMissedAt = 32, 48

var errNotCounted = errors.New("this kernel does not report misses")

// linkMisses reads a count from a link's description. A kernel whose
// description is too short for a kprobe's count reports none at all, and does
// not count the tracepoint and kprobe runs that it skips for recursion either.
func linkMisses(link *os.File, at int) (uint64, error) {
	info := new([kprobeMissedAt + 8]byte)
	attr := struct {
		fd, length uint32
		info       unsafe.Pointer
	}{uint32(link.Fd()), uint32(len(info)), unsafe.Pointer(info)}
	if _, err := bpf(unix.BPF_OBJ_GET_INFO_BY_FD, &attr); err != nil {
		return 0, err
	}
	if int(attr.length) < len(info) {
		return 0, errNotCounted
	}
	return binary.NativeEndian.Uint64(info[at:]), nil
}

func cString(text string) unsafe.Pointer { return first([]byte(text + "\x00")) }

func first[T any](slice []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(slice)) }

// loadReturning loads a program that only returns, to ask the kernel a question with.
func loadReturning(result int32, spec ebpf.ProgramSpec, cache *btf.Cache) (*ebpf.Program, error) {
	spec.Name, spec.License = "bpfsh_check", "GPL"
	spec.Instructions = asm.Instructions{asm.Mov.Imm(asm.R0, result), asm.Return()}
	programs := map[string]*ebpf.ProgramSpec{spec.Name: &spec}
	collection, err := ebpf.NewCollectionWithOptions(&ebpf.CollectionSpec{Programs: programs}, ebpf.CollectionOptions{Cache: cache})
	if err != nil {
		return nil, err
	}
	return collection.Programs[spec.Name], nil
}

// refusesWith reports whether the kernel answers a request for a multi link
// that cannot succeed with the error that shows that it understood.
func refusesWith(want error, attachType ebpf.AttachType, request func(*ebpf.Program) (*os.File, error)) (bool, error) {
	program, err := loadReturning(0, ebpf.ProgramSpec{Type: ebpf.Kprobe, AttachType: attachType}, nil)
	if err != nil {
		return false, err
	}
	defer program.Close()
	link, err := request(program)
	if err == nil {
		link.Close()
	}
	if errors.Is(err, want) {
		return true, nil
	}
	return false, err
}
