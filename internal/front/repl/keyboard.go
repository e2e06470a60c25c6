package repl

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	ctrlC, ctrlD = "\x03", "\x04"
	// A terminal that is asked to puts these marks around pasted text.
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// pastedTab stands in the edited line for a tab, which would ask for completion.
	pastedTab = "␉"

	// burstGap is the longest pause inside a paste that has no marks.
	burstGap = 20 * time.Millisecond
	// markedGap is the longest wait for the rest of a marked paste.
	markedGap = time.Second
)

// A keyboard stands between the terminal and the line editor. It hands over one
// line at a time, so it knows whether more was pasted, and it reads the terminal
// only during a prompt, so that children get their input.
type keyboard struct {
	fd      int
	editor  io.WriteCloser
	wake    int // an eventfd that ends a wait for keys
	pending []byte
	afterCR bool
}

// feed passes keys to the editor until done is closed and interrupt is called.
func (k *keyboard) feed(done <-chan struct{}) {
	// Between prompts the terminal is in line mode, which stores Ctrl-D as NUL,
	// and Enter as an LF that is no part of the CR before it.
	k.afterCR = false
	k.accept(bytes.ReplaceAll(k.read(0), []byte{0}, []byte(ctrlD)))
	for {
		select {
		case <-done:
			return
		default:
		}
		if len(k.pending) == 0 {
			k.accept(k.read(-1))
			continue
		}
		end := bytes.IndexAny(k.pending, "\n"+ctrlC)
		keys := k.pending
		if end >= 0 {
			keys = keys[:end+1]
		}
		k.pending = k.pending[len(keys):]
		if _, err := k.editor.Write(keys); err != nil {
			return
		}
		if end >= 0 {
			select {
			case <-done:
			case <-time.After(markedGap): // the key ended only a search or a question
			}
		}
	}
}

func (k *keyboard) interrupt() {
	_, _ = unix.Write(k.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
}

// hasMoreCode reports whether more than blank lines is waiting, as in a paste.
func (k *keyboard) hasMoreCode() bool {
	if len(bytes.TrimSpace(k.pending)) == 0 {
		k.accept(k.read(burstGap))
	}
	next := bytes.TrimSpace(k.pending)
	return len(next) > 0 && next[0] >= ' '
}

// read returns the keys that come within timeout, which is endless if negative.
func (k *keyboard) read(timeout time.Duration) []byte {
	deadline := time.Now().Add(timeout)
	for {
		wait := -1
		if timeout >= 0 {
			wait = int(max(0, time.Until(deadline).Milliseconds()))
		}
		ready := []unix.PollFd{{Fd: int32(k.fd), Events: unix.POLLIN}, {Fd: int32(k.wake), Events: unix.POLLIN}}
		if timeout >= 0 {
			ready = ready[:1]
		}
		_, err := unix.Poll(ready, wait)
		switch buffer := make([]byte, 4096); {
		case errors.Is(err, unix.EINTR):
		case ready[0].Revents != 0:
			n, err := unix.Read(k.fd, buffer)
			if n <= 0 && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
				k.editor.Close() // the terminal has gone
			}
			return buffer[:max(n, 0)]
		case timeout < 0:
			_, _ = unix.Read(k.wake, buffer)
			return nil
		default:
			return nil
		}
	}
}

// accept queues keys. It takes in the whole of a paste at once, because the
// terminal would echo and alter what is still unread when a statement runs.
func (k *keyboard) accept(keys []byte) {
	for last := keys; len(last) > 0; keys = append(keys, last...) {
		switch {
		case bytes.LastIndex(keys, []byte(pasteStart)) > bytes.LastIndex(keys, []byte(pasteEnd)):
			last = k.read(markedGap)
		case len(last) > 1:
			last = k.read(burstGap / 4)
		default:
			last = nil
		}
	}
	for text := string(keys); text != ""; {
		typed, rest, _ := strings.Cut(text, pasteStart)
		pasted, rest, _ := strings.Cut(rest, pasteEnd)
		k.queue(typed)
		k.queue(asKeys(pasted))
		text = rest
	}
}

// queue makes every kind of line ending one newline.
func (k *keyboard) queue(keys string) {
	for _, key := range []byte(keys) {
		switch {
		case key == '\r':
			k.pending = append(k.pending, '\n')
		case key != '\n' || !k.afterCR:
			k.pending = append(k.pending, key)
		}
		k.afterCR = key == '\r'
	}
}

// asKeys keeps the editor from taking anything in pasted text for a command.
func asKeys(pasted string) string {
	var keys strings.Builder
	indenting := true
	for _, char := range pasted {
		switch {
		case char == '\t' && indenting:
			keys.WriteString(indent)
		case char == '\t':
			keys.WriteString(pastedTab)
		case char >= ' ' && char != '\x7f' && char != '\uFEFF', char == '\r', char == '\n':
			keys.WriteRune(char)
		}
		indenting = char == '\r' || char == '\n' || indenting && (char == ' ' || char == '\t')
	}
	return keys.String()
}
