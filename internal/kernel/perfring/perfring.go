// Package perfring reads the ring in which the kernel leaves a perf event's
// records, as perf_event_open(2) lays it out.
package perfring

import (
	"encoding/binary"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Record starts with a struct perf_event_header. Offsets count from there.
type Record []byte

// Type is such as unix.PERF_RECORD_SAMPLE.
func (r Record) Type() uint32 { return r.Uint32(0) }

// Misc holds flags such as unix.PERF_RECORD_MISC_COMM_EXEC.
func (r Record) Misc() uint16 { return r.Uint16(4) }

func (r Record) size() int { return int(r.Uint16(6)) }

// Uint16 is the field at an offset.
func (r Record) Uint16(offset int) uint16 { return binary.NativeEndian.Uint16(r[offset:]) }

// Uint32 is the field at an offset.
func (r Record) Uint32(offset int) uint32 { return binary.NativeEndian.Uint32(r[offset:]) }

// Uint64 is the field at an offset.
func (r Record) Uint64(offset int) uint64 { return binary.NativeEndian.Uint64(r[offset:]) }

// A Ring is read in passes, so that a busy writer cannot keep the reader from
// returning. One goroutine uses it at a time.
type Ring struct {
	mapping []byte
	control *unix.PerfEventMmapPage
	data    []byte
	// tail and end are the positions of the oldest record and of the end of the pass.
	tail, end uint64
	unwrapped Record // a copy of the record that runs past the end of data
}

// Map gives an event a ring of size bytes, which must be a power of two pages.
// The descriptor stays the caller's.
func Map(fd, size int) (*Ring, error) {
	mapping, err := unix.Mmap(fd, 0, os.Getpagesize()+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	control := (*unix.PerfEventMmapPage)(unsafe.Pointer(&mapping[0]))
	return &Ring{mapping: mapping, control: control, data: mapping[os.Getpagesize():]}, nil
}

// Close unmaps the ring. Neither it nor its records may be used afterwards.
func (r *Ring) Close() error { return unix.Munmap(r.mapping) }

func (r *Ring) head() uint64 { return atomic.LoadUint64(&r.control.Data_head) }

// from runs from a position to the end of data. It holds at least the header,
// as records are aligned to 8 bytes.
func (r *Ring) from(position uint64) Record { return r.data[position&uint64(len(r.data)-1):] }

// Begin starts a pass over the records that are there now.
func (r *Ring) Begin() { r.end = r.head() }

// Peek returns the oldest record of the pass, or nil. It is valid until Skip.
func (r *Ring) Peek() Record {
	if r.tail >= r.end {
		return nil
	}
	start := r.from(r.tail)
	size := start.size()
	if size <= len(start) {
		return start[:size]
	}
	r.unwrapped = append(append(r.unwrapped[:0], start...), r.data[:size-len(start)]...)
	return r.unwrapped
}

// Skip gives the room of the record that Peek returned back to the kernel.
func (r *Ring) Skip() {
	r.tail += uint64(r.from(r.tail).size())
	atomic.StoreUint64(&r.control.Data_tail, r.tail)
}

// Drain makes one whole pass. A record is valid only during its visit. It
// returns the least room, in bytes, that the kernel can have had since the
// last pass: a longer record may have been dropped.
func (r *Ring) Drain(visit func(Record)) (leastRoom int) {
	first := r.tail
	r.Begin()
	for record := r.Peek(); record != nil; record = r.Peek() {
		visit(record)
		r.Skip()
	}
	return max(0, len(r.data)-int(r.head()-first))
}

// Empty reports whether no record waits.
func (r *Ring) Empty() bool { return r.tail == r.head() }

// Count counts the waiting records of one type, and leaves them there.
func (r *Ring) Count(recordType uint32) (count uint64) {
	for position, head := r.tail, r.head(); position < head; position += uint64(r.from(position).size()) {
		if r.from(position).Type() == recordType {
			count++
		}
	}
	return count
}
