// Package httpserver serves one page that only the script's goroutine can make.
package httpserver

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// MaxConnections keeps clients from using up the script's descriptors.
	MaxConnections = 64
	// MaxHeader is the size of the longest request.
	MaxHeader = 16 << 10
	readTime  = 5 * time.Second
	writeTime = time.Minute
)

// Server handles requests on other goroutines.
type Server struct {
	http    http.Server
	address string
	stopped chan struct{} // closed once the port is free
}

// Listen serves a path at HOST:PORT. The handler has some time to make its answer.
func Listen(address, path string, patience time.Duration, handle http.HandlerFunc) (*Server, error) {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return nil, fmt.Errorf(`listen is %q; want HOST:PORT, such as "127.0.0.1:9435", or "0.0.0.0:9435" for every interface`, address)
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; close what listens there, or give another listen= (port 0 picks a free one)", address)
	} else if err != nil {
		return nil, err
	}
	s := &Server{address: listener.Addr().String(), stopped: make(chan struct{})}
	s.http = http.Server{
		Handler:                      only(path, handle),
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               MaxHeader,
		ReadTimeout:                  readTime,
		WriteTimeout:                 patience + writeTime,       // it runs from the end of the request
		ErrorLog:                     log.New(io.Discard, "", 0), // stderr is the script's
	}
	s.http.SetKeepAlivesEnabled(false) // an idle client would keep its place from others
	go func() {
		defer close(s.stopped)
		_ = s.http.Serve(netutil.LimitListener(listener, MaxConnections)) // Close ends it
	}()
	return s, nil
}

func only(path string, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
		case r.URL.Path != path:
			http.Error(w, "bpfsh serves "+path, http.StatusNotFound)
		default:
			handle(w, r)
		}
	}
}

// Send answers with a page, or else with the error.
func Send(w http.ResponseWriter, contentType string, page []byte, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(page)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(page) // the client has gone
}

// Address is the HOST:PORT that was bound.
func (s *Server) Address() string { return s.address }

// Close frees the port and drops every connection, which ends the contexts of their requests.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.stopped
	return err
}
