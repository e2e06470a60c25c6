package stream

import "sync/atomic"

// Empty reports whether a Read now would find nothing.
func (s *Stream) Empty() bool {
	if s.closed {
		return true
	}
	if r, ok := s.transport.(*ring); ok {
		return r.position >= r.produced()
	}
	for _, b := range s.transport.(*perfBuffers).all {
		if b.tail < atomic.LoadUint64(&b.page.Data_head) {
			return false
		}
	}
	return true
}
