package tracer

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
)

// UnreadLosses describes the records that closing a stream is about to discard.
// When the reader of stdout has left, as head does, it has asked for no more.
func UnreadLosses(state *script.State, queue *stream.Stream, what string) []string {
	queued := queue.Queued()
	if queued == 0 || errors.Is(state.Flush(), syscall.EPIPE) {
		return nil
	}
	records := "records"
	if queued == 1 {
		records = "record"
	}
	return []string{fmt.Sprintf("%s ended with %d %s still queued and never delivered", what, queued, records)}
}
