package metrics

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// patience is a little under Prometheus's own default, so that it gets the reason.
	patience = 9 * time.Second
	// maxConnections keeps clients from using up the script's descriptors.
	maxConnections = 64
	maxRequest     = 16 << 10
	readTime       = 5 * time.Second
	writeTime      = time.Minute
)

// Server takes scrapes on other goroutines and holds them for Answer. It
// answers one GET or HEAD a connection; net/http would add 3 MB to bpfsh.
type Server struct {
	stop     context.CancelFunc
	running  sync.WaitGroup
	listener net.Listener
	wake     func()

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
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{listener: listener, wake: wake, stop: stop}
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// Address is the HOST:PORT that was bound.
func (s *Server) Address() string { return s.listener.Addr().String() }

func (s *Server) accept(ctx context.Context) {
	slots := make(chan struct{}, maxConnections)
	for {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // such as no descriptor to spare just now
			<-slots
			time.Sleep(50 * time.Millisecond)
			continue
		}
		s.running.Go(func() {
			defer func() { conn.Close(); <-slots }()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			s.handle(ctx, conn)
		})
	}
}

func (s *Server) handle(ctx context.Context, conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(readTime)) // it fails only once conn is closed
	request := textproto.NewReader(bufio.NewReader(io.LimitReader(conn, maxRequest)))
	line, err := request.ReadLine()
	if err == nil {
		_, err = request.ReadMIMEHeader()
	}
	method, rest, _ := strings.Cut(line, " ")
	target, version, _ := strings.Cut(rest, " ")
	path, _, _ := strings.Cut(target, "?")
	var status string
	var body []byte
	switch {
	case err != nil || !strings.HasPrefix(version, "HTTP/1."):
		status, body = "400 Bad Request", []byte("bpfsh speaks plain HTTP/1\n")
	case method != "GET" && method != "HEAD":
		status, body = "405 Method Not Allowed", []byte("use GET\n")
	case path != "/metrics":
		status, body = "404 Not Found", []byte("bpfsh serves /metrics\n")
	default:
		status, body = s.scrape(ctx)
	}
	head := fmt.Appendf(nil, "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: %d\r\n"+
		"X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n", status, len(body))
	if method == "HEAD" {
		body = nil
	}
	_ = conn.SetWriteDeadline(time.Now().Add(writeTime))
	_, _ = (&net.Buffers{head, body}).WriteTo(conn) // the client has gone
}

func (s *Server) scrape(ctx context.Context) (status string, body []byte) {
	s.mu.Lock()
	if s.waiting == nil {
		s.waiting = &answer{ready: make(chan struct{})}
	}
	a := s.waiting
	s.mu.Unlock()
	s.wake()
	select {
	case <-a.ready:
		if a.err != nil {
			return "500 Internal Server Error", []byte(a.err.Error() + "\n")
		}
		return "200 OK", a.page
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return "503 Service Unavailable", []byte("the script is busy; it answers while it waits\n")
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
	s.stop()
	defer s.running.Wait()
	return s.listener.Close()
}
