package profile

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bpfsh/bpfsh/internal/output/httpserver"
)

// Path is where Go's own programs serve their CPU profile, and so where collectors look.
const Path = "/debug/pprof/profile"

const (
	usualSeconds, mostSeconds = 30, 3600
	// patience is how long after its end a request waits for the script.
	patience = 30 * time.Second
)

// Server takes requests for profiles, and holds them for Advance, since only
// the script's goroutine may read its aggregations.
type Server struct {
	*httpserver.Server
	wake func()

	mutex    sync.Mutex
	requests []*request
}

// A Recording is the making of one profile.
type Recording interface {
	Finish() (*Profile, error)
	// Close comes last, even if the client has gone.
	Close()
}

type request struct {
	length    time.Duration
	gone      <-chan struct{}
	recording Recording
	started   time.Time

	ready chan struct{}
	page  []byte
	err   error
}

// Listen serves Path at HOST:PORT, where the host is 127.0.0.1 if it is left out. It calls wake when a request has come.
func Listen(address string, wake func()) (_ *Server, err error) {
	if _, err := strconv.Atoi(strings.TrimPrefix(address, ":")); err == nil {
		address = net.JoinHostPort("127.0.0.1", strings.TrimPrefix(address, ":"))
	}
	s := &Server{wake: wake}
	s.Server, err = httpserver.Listen(address, Path, mostSeconds*time.Second+patience, s.handle)
	return s, err
}

func (s *Server) handle(w http.ResponseWriter, incoming *http.Request) {
	seconds := float64(usualSeconds)
	if query := incoming.URL.Query(); query.Has("seconds") {
		if seconds, _ = strconv.ParseFloat(query.Get("seconds"), 64); !(seconds > 0 && seconds <= mostSeconds) {
			http.Error(w, fmt.Sprintf("seconds must be more than 0, and at most %d", mostSeconds), http.StatusBadRequest)
			return
		}
	}
	r := &request{length: time.Duration(seconds * float64(time.Second)), gone: incoming.Context().Done(), ready: make(chan struct{})}
	s.mutex.Lock()
	s.requests = append(s.requests, r)
	s.mutex.Unlock()
	s.wake()
	select {
	case <-r.ready:
		httpserver.Send(w, "application/octet-stream", r.page, r.err)
	case <-time.After(r.length + patience):
		http.Error(w, "the script is busy; it answers while it waits", http.StatusServiceUnavailable)
	case <-r.gone:
	}
}

// Advance starts a recording for each new request, and answers those whose time is up.
func (s *Server) Advance(start func() (Recording, error)) {
	s.mutex.Lock()
	requests := slices.Clone(s.requests)
	s.mutex.Unlock()
	for _, r := range requests {
		if !r.advance(start) {
			continue
		}
		if r.recording != nil {
			r.recording.Close()
		}
		close(r.ready)
		s.mutex.Lock()
		s.requests = slices.DeleteFunc(s.requests, func(other *request) bool { return other == r })
		s.mutex.Unlock()
	}
}

func (r *request) advance(start func() (Recording, error)) (ended bool) {
	select {
	case <-r.gone:
		return true
	default:
	}
	if r.recording == nil {
		r.started = time.Now()
		r.recording, r.err = start()
		return r.err != nil
	}
	length := time.Since(r.started)
	if length < r.length {
		return false
	}
	var p *Profile
	if p, r.err = r.recording.Finish(); r.err == nil {
		p.Start, p.Length = r.started, length
		r.page = p.Pprof()
	}
	return true
}
