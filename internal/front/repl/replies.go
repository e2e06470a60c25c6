package repl

import (
	"encoding/json"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/bpfsh/bpfsh/internal/script/render"
)

// Protocol is the JSON front end: requests in, replies out, one object a line.
type Protocol struct {
	mu             sync.Mutex
	out            io.Writer
	encoder        *json.Encoder
	err            error           // of the first write that failed
	id             json.RawMessage // of the running cell; between cells, null
	stdout, stderr stream
}

type header struct {
	ID   json.RawMessage `json:"id"`
	Type string          `json:"type"`
}

func (h *header) address(id json.RawMessage) { h.ID = id }

type reply interface{ address(id json.RawMessage) }

type streamReply struct {
	header
	Name string `json:"name"`
	Text string `json:"text"`
}

type resultReply struct {
	header
	Value json.RawMessage   `json:"value"`
	Data  map[string]string `json:"data"`
}

type errorReply struct {
	header
	Message   string `json:"message"`
	File      string `json:"file"`
	Line      int    `json:"line"`
	Column    int    `json:"column"`
	Backtrace string `json:"backtrace"`
}

type doneReply struct {
	header
	OK bool `json:"ok"`
}

// NewProtocol returns a front end that writes its replies to out.
func NewProtocol(out io.Writer) *Protocol {
	p := &Protocol{out: out, encoder: json.NewEncoder(out)}
	p.encoder.SetEscapeHTML(false)
	p.stdout, p.stderr = stream{protocol: p, name: "stdout"}, stream{protocol: p, name: "stderr"}
	return p
}

// Stdout turns what is written to it into replies.
func (p *Protocol) Stdout() io.Writer { return &p.stdout }

// Stderr turns what is written to it into replies.
func (p *Protocol) Stderr() io.Writer { return &p.stderr }

func (p *Protocol) begin(id json.RawMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.id = id
}

// reply sends the outcome of a cell, after all of its output.
func (p *Protocol) reply(outcome reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stdout.send(len(p.stdout.held))
	p.stderr.send(len(p.stderr.held))
	p.send(outcome)
}

// done sends the last reply to a request, and returns any failure to write.
func (p *Protocol) done(ok bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send(&doneReply{header{Type: "done"}, ok})
	p.id = nil
	return p.err
}

func (p *Protocol) send(r reply) {
	if p.err == nil {
		r.address(p.id)
		p.err = p.encoder.Encode(r)
	}
}

type stream struct {
	protocol *Protocol
	name     string
	held     []byte // between writes, the start of a character that was cut in two
}

func (s *stream) Write(text []byte) (int, error) {
	s.protocol.mu.Lock()
	defer s.protocol.mu.Unlock()
	s.held = append(s.held, text...)
	s.send(wholeRunes(s.held))
	return len(text), s.protocol.err
}

func (s *stream) send(n int) {
	if n > 0 {
		s.protocol.send(&streamReply{header{Type: "stream"}, s.name, render.ValidUTF8(string(s.held[:n]))})
		s.held = append([]byte(nil), s.held[n:]...)
	}
}

// wholeRunes is the length of text without an unfinished last character.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}
