package metrics

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/common/expfmt"
	"golang.org/x/net/netutil"
)

const (
	// patience is a little under Prometheus's own default, so that it gets the reason.
	patience = 9 * time.Second
	// maxConnections keeps clients from using up the script's descriptors.
	maxConnections = 64
	maxHeader      = 16 << 10
	readTime       = 5 * time.Second
	writeTime      = time.Minute
)

// Server takes scrapes on other goroutines and holds them for Answer, since
// only the script's goroutine may read its aggregations.
type Server struct {
	http    http.Server
	address string
	wake    func()
	stopped chan struct{} // closed once the port is free

	mu      sync.Mutex
	waiting *answer // shared by every scrape since the last Answer
}

type answer struct {
	ready chan struct{}
	page  []byte
	err   error
}

// Listen serves /metrics at HOST:PORT, and calls wake when a scrape waits.
func Listen(address string, wake func()) (*Server, error) {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return nil, fmt.Errorf(`listen is %q; want HOST:PORT, such as "127.0.0.1:9435", or ":9435" for every interface`, address)
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; close what listens there, or give another listen= (port 0 picks a free one)", address)
	} else if err != nil {
		return nil, err
	}
	s := &Server{address: listener.Addr().String(), wake: wake, stopped: make(chan struct{})}
	s.http = http.Server{
		Handler:                      http.HandlerFunc(s.handle),
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               maxHeader,
		ReadTimeout:                  readTime,
		WriteTimeout:                 patience + writeTime,       // it runs from the end of the request
		ErrorLog:                     log.New(io.Discard, "", 0), // stderr is the script's
	}
	s.http.SetKeepAlivesEnabled(false) // an idle client would keep its place from others
	go func() {
		defer close(s.stopped)
		_ = s.http.Serve(netutil.LimitListener(listener, maxConnections)) // Close ends it
	}()
	return s, nil
}

// Address is the HOST:PORT that was bound.
func (s *Server) Address() string { return s.address }

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
	case r.URL.Path != "/metrics":
		http.Error(w, "bpfsh serves /metrics", http.StatusNotFound)
	default:
		s.scrape(w)
	}
}

func (s *Server) scrape(w http.ResponseWriter) {
	a := s.nextAnswer()
	s.wake()
	select {
	case <-a.ready:
		a.send(w)
	case <-time.After(patience):
		http.Error(w, "the script is busy; it answers while it waits", http.StatusServiceUnavailable)
	case <-s.stopped:
		http.Error(w, "the exporter is closed", http.StatusServiceUnavailable)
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

func (a *answer) send(w http.ResponseWriter) {
	if a.err != nil {
		http.Error(w, a.err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	w.Header().Set("Content-Length", strconv.Itoa(len(a.page)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(a.page) // the client has gone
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

// Close frees the port and drops every connection.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.stopped
	return err
}
