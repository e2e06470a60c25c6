package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/bpfsh/bpfsh/internal/output/httpserver"
)

// patience is a little under Prometheus's own default, so that it gets the reason.
const patience = 9 * time.Second

// Server takes scrapes on other goroutines and holds them for Answer, since
// only the script's goroutine may read its aggregations.
type Server struct {
	*httpserver.Server
	wake func()

	mu      sync.Mutex
	waiting *answer // shared by every scrape since the last Answer
}

type answer struct {
	ready chan struct{}
	page  []byte
	err   error
}

// Listen serves /metrics at HOST:PORT, and calls wake when a scrape waits.
func Listen(address string, wake func()) (_ *Server, err error) {
	s := &Server{wake: wake}
	s.Server, err = httpserver.Listen(address, "/metrics", patience, s.scrape)
	return s, err
}

func (s *Server) scrape(w http.ResponseWriter, r *http.Request) {
	a := s.nextAnswer()
	s.wake()
	select {
	case <-a.ready:
		httpserver.Send(w, string(expfmt.NewFormat(expfmt.TypeTextPlain)), a.page, a.err)
	case <-time.After(patience):
		http.Error(w, "the script is busy; it answers while it waits", http.StatusServiceUnavailable)
	case <-r.Context().Done():
	}
}

func (s *Server) nextAnswer() *answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = &answer{ready: make(chan struct{})}
	}
	return s.waiting
}

// Answer calls read, once, if any scrapes are waiting, and gives them its result.
func (s *Server) Answer(read func() ([]byte, error)) {
	s.mu.Lock()
	a := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	if a != nil {
		a.page, a.err = read()
		close(a.ready)
	}
}
