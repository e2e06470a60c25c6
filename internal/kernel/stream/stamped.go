package stream

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/perf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// stampSize is that of the time which compiled probes put before each record,
// as perf.Reader asks the kernel for none.
const stampSize = 8

// stampedBuffers are the perf buffers of compiled probes.
type stampedBuffers struct {
	reader  *perf.Reader
	fds     map[int]int // the reader's, by CPU
	watched []io.Closer
	record  perf.Record
}

func openStamped(o Options) (buffers, error) {
	b := new(stampedBuffers)
	err := b.open(o)
	if err == nil && o.Overwrite {
		err = b.reader.Pause() // which lets it read, and empties only the map that it was shown
	} else if err == nil {
		err = b.watch(o.Wake)
	}
	if err != nil {
		_ = b.close()
		return nil, err
	}
	return b, nil
}

// open makes the reader, and learns which of its descriptors is for which CPU.
// perf.Reader skips offline CPUs and then fills its array by position, which is
// wrong after a gap. So it is shown a hash map, where the numbers can be read.
func (b *stampedBuffers) open(o Options) error {
	possible, err := cpus.Possible()
	if err != nil {
		return err
	}
	byPosition, err := ebpf.NewMap(&ebpf.MapSpec{Name: "perf_fds", Type: ebpf.Hash, KeySize: 4, ValueSize: 4, MaxEntries: uint32(slices.Max(possible) + 1)})
	if err != nil {
		return err
	}
	defer byPosition.Close()
	online, err := cpus.Online()
	if err != nil {
		return err
	}
	options := perf.ReaderOptions{Watermark: o.wakeThreshold(), Overwritable: o.Overwrite}
	if b.reader, err = perf.NewReaderWithOptions(byPosition, o.Size, options); err != nil {
		return withCause(err)
	}
	var fds []int
	for position := range byPosition.MaxEntries() {
		var fd uint32
		if err := byPosition.Lookup(position, &fd); err == nil {
			fds = append(fds, int(fd))
		}
	}
	if still, err := cpus.Online(); err != nil {
		return err
	} else if !slices.Equal(still, online) || len(fds) != len(online) {
		return errCPUsChanging
	}
	b.fds = map[int]int{}
	for position, cpu := range online {
		b.fds[cpu] = fds[position]
	}
	return nil
}

// withCause gives back the error number that perf.Reader turns into text.
func withCause(err error) error {
	if strings.HasSuffix(err.Error(), "mmap: "+unix.EPERM.Error()) {
		return errLockedMemory
	}
	for _, number := range []unix.Errno{unix.EPERM, unix.EACCES, unix.ENOSYS, unix.EMFILE, unix.ENFILE, unix.ENOMEM} {
		if strings.HasSuffix(err.Error(), number.Error()) {
			return number
		}
	}
	return err
}

func (b *stampedBuffers) watch(wake func()) error {
	for _, fd := range b.fds {
		file, err := watchCopy(fd, wake)
		if err != nil {
			return err
		}
		b.watched = append(b.watched, file)
	}
	return nil
}

func (b *stampedBuffers) descriptors() map[int]int { return b.fds }

func (b *stampedBuffers) drain(visit func(cpu int, time uint64, record []byte)) error {
	for err := b.reader.Flush(); !errors.Is(err, perf.ErrFlushed); {
		if err != nil {
			return errno.Explain(err, "read the perf buffers")
		}
		// A notice of losses has no sample. The probe has counted them.
		if err = b.reader.ReadInto(&b.record); err == nil && len(b.record.RawSample) >= stampSize {
			visit(b.record.CPU, binary.NativeEndian.Uint64(b.record.RawSample), b.record.RawSample[stampSize:])
		}
	}
	return nil
}

func (b *stampedBuffers) dropped() uint64 { return 0 }

func (b *stampedBuffers) close() (err error) {
	for _, file := range b.watched {
		err = errors.Join(err, file.Close())
	}
	if b.reader != nil {
		err = errors.Join(err, b.reader.Close())
	}
	return err
}
