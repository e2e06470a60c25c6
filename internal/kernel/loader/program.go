package loader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Program is a program in the kernel.
type Program struct {
	*ebpf.Program
	Name   string
	Target Target
	// Main is nil for a program that bpfsh did not load.
	Main *assemble.Func
}

func (p *Program) info() (*ebpf.ProgramInfo, error) {
	info, err := p.Info()
	return info, errno.Explain(err, "read program "+p.Name+" back")
}

// ID is the number by which the kernel and bpftool know it.
func (p *Program) ID() (uint32, error) {
	info, err := p.info()
	if err != nil {
		return 0, err
	}
	id, _ := info.ID()
	return uint32(id), nil
}

// Funcs reads the names of its functions from the kernel.
func (p *Program) Funcs() ([]string, error) {
	info, err := p.info()
	if err != nil {
		return nil, err
	}
	if _, ok := info.BTFID(); !ok {
		return nil, nil
	}
	funcs, err := info.FuncInfos()
	var names []string
	for _, fn := range funcs {
		names = append(names, fn.Func.Name)
	}
	return names, errno.Explain(err, "read the functions of program "+p.Name)
}

// Lines reads its line info from the kernel.
func (p *Program) Lines() ([]source.Location, error) {
	info, err := p.info()
	if err != nil {
		return nil, err
	}
	if _, ok := info.BTFID(); !ok {
		return nil, nil
	}
	records, err := info.LineInfos()
	var lines []source.Location
	for _, record := range records {
		line := record.Line
		lines = append(lines, source.Location{File: line.FileName(), Line: int(line.LineNumber()), Column: int(line.LineColumn()), Text: line.Line()})
	}
	return lines, errno.Explain(err, "read the lines of program "+p.Name)
}

// AnyCPU lets TestRun use whichever CPU it is on.
const AnyCPU = -1

// MostArgs is how many arguments a raw tracepoint can have.
const MostArgs = 12

// TestRun runs a raw tracepoint program once. Arguments left out are zero. The
// kernel hands back only the low 32 bits of R0.
func (p *Program) TestRun(args []uint64, cpu int) (int32, error) {
	if takes, _ := takesPacket(p.Type()); takes {
		return 0, fmt.Errorf("a %s program runs on a packet; give packet=, the bytes of an Ethernet frame", TypeName(p.Type()))
	}
	// For fentry and its kin the kernel would report success without running them.
	if p.Type() != ebpf.RawTracepoint {
		return 0, fmt.Errorf(`a %s program cannot be test-run with arguments; load the code for "rawtracepoint"`, TypeName(p.Type()))
	}
	context := append(args[:len(args):len(args)], make([]uint64, max(MostArgs-len(args), 0))...)
	options := ebpf.RunOptions{Context: context}
	if cpu != AnyCPU {
		options.Flags, options.CPU = unix.BPF_F_TEST_RUN_ON_CPU, uint32(cpu)
	}
	result, err := p.Run(&options)
	if errors.Is(err, unix.ENXIO) {
		return 0, fmt.Errorf("CPU %d is not online; see kernel.cpus", cpu)
	}
	return int32(result), errno.Explain(err, "run program "+p.Name)
}

// PinAt keeps the program alive at a path in a BPF file system.
func (p *Program) PinAt(path string) error {
	if err := onBPFFileSystem(filepath.Dir(path)); err != nil {
		return fmt.Errorf("cannot pin at %s: %w", path, err)
	}
	// Pinning one descriptor twice would move the first pin.
	clone, err := p.Clone()
	if err == nil {
		defer clone.Close()
		err = clone.Pin(path)
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot pin at %s: it exists; remove it first", path)
	}
	return errno.Explain(err, "pin at "+path)
}

// EnableStats has the kernel count and time every BPF program on the machine
// until the result is closed, or bpfsh ends in any way.
func EnableStats() (io.Closer, error) {
	closer, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	return closer, errno.Explain(err, "turn BPF statistics on")
}

func onBPFFileSystem(path string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if uint32(stat.Type) != unix.BPF_FS_MAGIC {
		return fmt.Errorf("%s is not in a BPF file system; mount one with: mount -t bpf bpf /sys/fs/bpf", path)
	}
	return nil
}
