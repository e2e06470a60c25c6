package tracer

import (
	"fmt"

	"github.com/bpfsh/bpfsh/internal/kernel/stream"
)

// UnreadLosses describes the records that closing a stream is about to discard.
func UnreadLosses(queue *stream.Stream, what string) []string {
	queued := queue.Queued()
	if queued == 0 {
		return nil
	}
	records := "records"
	if queued == 1 {
		records = "record"
	}
	return []string{fmt.Sprintf("%s ended with %d %s still queued and never delivered", what, queued, records)}
}
