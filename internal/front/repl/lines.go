package repl

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/bpfsh/bpfsh/internal/source"
)

// An inputLine is a line without its ending, or the error that ended the input.
type inputLine struct {
	text    string
	tooLong bool // text is only its start
	err     error
}

// readLines reads in the background, so that the caller can be cancelled while
// it waits. The last item has an error, which is io.EOF at a normal end.
func readLines(ctx context.Context, r io.Reader, limit int) <-chan inputLine {
	lines := make(chan inputLine)
	go func() {
		reader := bufio.NewReaderSize(r, 64<<10)
		send := func(line inputLine) bool {
			select {
			case lines <- line:
				return line.err == nil
			case <-ctx.Done():
				return false
			}
		}
		for first := true; ; first = false {
			line := readLine(reader, limit)
			if first {
				line.text = strings.TrimPrefix(line.text, source.BOM)
			}
			if !send(line) || line.tooLong && !skipLine(ctx, reader) {
				return
			}
		}
	}()
	return lines
}

func readLine(reader *bufio.Reader, limit int) inputLine {
	var text []byte
	for {
		part, err := reader.ReadSlice('\n')
		text = append(text, part...)
		switch more := errors.Is(err, bufio.ErrBufferFull); {
		case more && len(text) > limit:
			return inputLine{text: string(text), tooLong: true}
		case more:
		case err == nil, errors.Is(err, io.EOF) && len(text) > 0:
			return inputLine{text: strings.TrimRight(string(text), "\r\n")}
		default:
			return inputLine{err: err}
		}
	}
}

// skipLine drops the rest of a line, and reports whether ctx is still live.
func skipLine(ctx context.Context, reader *bufio.Reader) bool {
	for ctx.Err() == nil {
		if _, err := reader.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return true
		}
	}
	return false
}
