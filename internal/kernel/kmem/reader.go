package kmem

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

const (
	// chunk is the most that one run reads. Chunks are aligned, so none spans two pages.
	chunk = 4096
	// taskSize is the word before the chunk, which gets the calling thread's task_struct.
	taskSize = 8
	// mostRead is the size of the largest value.
	mostRead = 16 << 20
)

// Reader reads the kernel's memory. It loads its program on first use. Use it from one goroutine.
type Reader struct {
	program *ebpf.Program
	result  *ebpf.Map
	copied  [taskSize + chunk]byte
}

// BadAddress is the error of an address that the kernel cannot read.
type BadAddress uint64

func (a BadAddress) Error() string {
	hint := ""
	if a < chunk {
		hint = ", which comes of a NULL pointer"
	} else if a>>63 == 0 {
		hint = "; for a process's memory, use user.read"
	}
	return fmt.Sprintf("cannot read the kernel's memory at the bad address %#x%s", uint64(a), hint)
}

func (r *Reader) open() error {
	result, err := ebpf.NewMap(&ebpf.MapSpec{Name: "bpfsh_read", Type: ebpf.Array, KeySize: 4, ValueSize: taskSize + chunk, MaxEntries: 1})
	if err != nil {
		return errno.Explain(err, "create a map")
	}
	program, err := load(asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.FnGetCurrentTask.Call(),
		asm.LoadMapValue(asm.R1, result.FD(), 0),
		asm.StoreMem(asm.R1, 0, asm.R0, asm.DWord),
		asm.Add.Imm(asm.R1, taskSize),
		asm.LoadMem(asm.R3, asm.R6, 0, asm.DWord),
		asm.LoadMem(asm.R2, asm.R6, 8, asm.DWord),
		asm.JGT.Imm(asm.R2, chunk, "refused"),
		asm.FnProbeReadKernel.Call(),
		asm.Return(),
		asm.Mov.Imm(asm.R0, -1).WithSymbol("refused"),
		asm.Return(),
	})
	if err != nil {
		return errors.Join(err, result.Close())
	}
	r.program, r.result = program, result
	return nil
}

// Close releases the program. A later read loads it again.
func (r *Reader) Close() error {
	if r.program == nil {
		return nil
	}
	err := errors.Join(r.program.Close(), r.result.Close())
	r.program, r.result = nil, nil
	return err
}

// run reads up to size bytes, as far as the end of their chunk. The next run overwrites them.
func (r *Reader) run(address uint64, size int) ([]byte, error) {
	if r.program == nil {
		if err := r.open(); err != nil {
			return nil, err
		}
	}
	size = min(size, int(chunk-address%chunk))
	status, err := r.program.Run(&ebpf.RunOptions{Context: [2]uint64{address, uint64(size)}})
	if err != nil {
		return nil, errno.Explain(err, "run a program")
	}
	if status != 0 {
		return nil, BadAddress(address)
	}
	return r.copied[taskSize:][:size], errno.Explain(r.result.Lookup(uint32(0), r.copied[:]), "read a map")
}

// Read returns size bytes.
func (r *Reader) Read(address uint64, size int) ([]byte, error) {
	if size < 0 || size > mostRead {
		return nil, fmt.Errorf("cannot read %d bytes of the kernel's memory at once; the most is %d", size, mostRead)
	}
	var data []byte
	for len(data) < size {
		part, err := r.run(address+uint64(len(data)), size-len(data))
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

// Number reads an unsigned int of up to 8 bytes.
func (r *Reader) Number(address uint64, size int) (uint64, error) {
	var word [8]byte
	data, err := r.Read(address, size)
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:]), err
}

// String reads a C string of up to limit bytes.
func (r *Reader) String(address uint64, limit int) (string, error) {
	var text []byte
	for len(text) < limit {
		part, err := r.run(address+uint64(len(text)), limit-len(text))
		if err != nil {
			return "", err
		}
		part, _, ended := bytes.Cut(part, []byte{0})
		if text = append(text, part...); ended {
			break
		}
	}
	return string(text), nil
}

// currentTask is the address of the task_struct of the calling thread, to which the goroutine must be locked.
func (r *Reader) currentTask() (uint64, error) {
	if _, err := r.run(0, 0); err != nil && !errors.As(err, new(BadAddress)) { // any run tells
		return 0, err
	}
	err := r.result.Lookup(uint32(0), r.copied[:])
	return binary.LittleEndian.Uint64(r.copied[:]), errno.Explain(err, "read a map")
}
