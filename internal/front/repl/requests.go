package repl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/runtime"
)

// maxRequest leaves room for the largest cell with every byte escaped.
const maxRequest = 8 * source.MaxSize

// A request is a cell to run, or the error that ended the input.
type request struct {
	id        json.RawMessage
	code      string
	interrupt bool
	malformed error
	end       error

	ctx    context.Context
	cancel context.CancelFunc // the receiver calls it once the cell is over
}

// readRequests acts on interrupts itself, since they come while a cell runs.
func (p *Protocol) readRequests(ctx context.Context, session *runtime.Session, input io.Reader) <-chan *request {
	requests := make(chan *request)
	lines := readLines(ctx, input, maxRequest)
	go func() {
		var last *request
		for {
			var line inputLine
			select {
			case line = <-lines:
			case <-ctx.Done():
				return
			}
			next, running := parseRequest(line), last != nil && last.ctx.Err() == nil
			switch {
			case next == nil:
				continue
			case next.interrupt:
				// Cancelling reaches a cell that has not quite started, too.
				if running && !session.Interrupt() {
					last.cancel()
				}
				continue
			case next.end != nil && running:
				p.cancelIfUnheard(last)
			}
			next.ctx, next.cancel = context.WithCancel(ctx)
			select {
			case requests <- next:
				last = next
			case <-ctx.Done():
				return
			}
		}
	}()
	return requests
}

// cancelIfUnheard ends the last cell if the client goes away. A client that has
// died cannot signal a bpfsh behind sudo or ssh, which would trace for ever.
func (p *Protocol) cancelIfUnheard(last *request) {
	const pollMilliseconds = 50
	file, ok := p.out.(*os.File)
	for ok && last.ctx.Err() == nil {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd())}}, pollMilliseconds); n > 0 {
			last.cancel()
		}
	}
}

// parseRequest returns nil for a blank line, and the id if it can be read, even
// when the request is bad.
func parseRequest(line inputLine) *request {
	const form = `; send one object a line, such as {"id": 1, "code": "1 + 1"}`
	malformed := func(id json.RawMessage, cause any) *request {
		return &request{id: id, malformed: fmt.Errorf("malformed request: %v", cause)}
	}
	switch {
	case line.err != nil:
		return &request{end: line.err}
	case line.tooLong:
		return malformed(leadingID(line.text), fmt.Sprintf("it is longer than %d MiB", maxRequest>>20))
	case strings.TrimSpace(line.text) == "":
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(line.text), &fields); errors.As(err, new(*json.SyntaxError)) {
		return malformed(leadingID(line.text), err.Error()+form)
	} else if err != nil {
		return malformed(nil, "it is not an object"+form)
	}
	if fields["code"] == nil && string(fields["interrupt"]) == "true" {
		return &request{interrupt: true}
	}
	var text *string
	if json.Unmarshal(fields["code"], &text) != nil || text == nil {
		return malformed(fields["id"], `"code" must be a string`+form)
	}
	return &request{id: fields["id"], code: keepBadByte(fields["code"], *text)}
}

// keepBadByte ends code at the first byte of its JSON that is not UTF-8, so that
// the cell is refused at that place. Decoding has turned the byte into U+FFFD.
func keepBadByte(quoted json.RawMessage, code string) string {
	valid := source.ValidPrefix(quoted)
	if len(valid) == len(quoted) {
		return code
	}
	_ = json.Unmarshal([]byte(string(valid)+`"`), &code) // the whole string was good JSON
	return code + string(quoted[len(valid):][:1])
}

// leadingID rescues the id of a damaged request that starts with it, so that a
// client which waits for that id is answered.
func leadingID(text string) json.RawMessage {
	decoder := json.NewDecoder(strings.NewReader(text))
	for _, want := range []json.Token{json.Delim('{'), "id"} {
		if token, err := decoder.Token(); err != nil || token != want {
			return nil
		}
	}
	var id json.RawMessage
	if decoder.Decode(&id) != nil {
		return nil
	}
	return id
}
