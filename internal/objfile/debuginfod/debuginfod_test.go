package debuginfod

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
)

const contents = "debug data"

var request = Request{BuildID: "abcdef", For: "app", Verify: func(path string) error {
	if data, _ := os.ReadFile(path); string(data) != contents {
		return errors.New("from another build")
	}
	return nil
}}

// serve names a server for each handler, and an empty cache. It returns the count of requests.
func serve(t *testing.T, handlers ...http.HandlerFunc) *atomic.Int32 {
	var requests atomic.Int32
	var addresses []string
	for _, handler := range handlers {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			handler(w, r)
		}))
		t.Cleanup(server.Close)
		addresses = append(addresses, server.URL)
	}
	t.Cleanup(resting.Clear)
	t.Setenv("DEBUGINFOD_URLS", strings.Join(addresses, " "))
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	return &requests
}

func sending(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestNothingIsAskedWithoutServers(t *testing.T) {
	serve(t)
	if _, err := Fetch(t.Context(), request); !errors.Is(err, ErrNotAsked) {
		t.Error(err)
	}
}

func TestServersAreAskedInTurnAndOnce(t *testing.T) {
	requests := serve(t, http.NotFound, sending("another file"), sending(contents), sending(contents))
	for range 2 {
		path, err := Fetch(t.Context(), request)
		if want := os.Getenv("DEBUGINFOD_CACHE_PATH") + "/abcdef/debuginfo"; path != want || err != nil || requests.Load() != 3 {
			t.Errorf("got %q and %v after %d requests", path, err, requests.Load())
		}
	}
}

func TestFailures(t *testing.T) {
	truncated := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, contents)
	}
	for _, c := range []struct {
		handler          http.HandlerFunc
		setting, want    string
		requests, cached int // after two calls
	}{
		{http.NotFound, "", "no server has it", 1, 1},
		{sending("another file"), "", "from another build", 2, 0},
		{truncated, "", "unexpected EOF", 1, 0},
		{sending(contents), "DEBUGINFOD_MAXSIZE", "over 1 bytes", 2, 0},
		{silent, "DEBUGINFOD_TIMEOUT", "next to nothing in 1s", 1, 0},
		{silent, "DEBUGINFOD_MAXTIME", "took over 1s", 1, 0},
	} {
		t.Run(c.want, func(t *testing.T) {
			requests := serve(t, c.handler)
			if c.setting != "" {
				t.Setenv(c.setting, "1")
			}
			for range 2 {
				if _, err := Fetch(t.Context(), request); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v", err)
				}
			}
			cached, _ := filepath.Glob(os.Getenv("DEBUGINFOD_CACHE_PATH") + "/*/*")
			if int(requests.Load()) != c.requests || len(cached) != c.cached {
				t.Errorf("%d requests left %v", requests.Load(), cached)
			}
		})
	}
}

func TestProgressOnATerminal(t *testing.T) {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	defer terminal.Close()
	defer func(old *os.File) { os.Stderr = old }(os.Stderr)
	os.Stderr = terminal
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "2000000")
		fmt.Fprint(w, strings.Repeat("x", 11*stride-1))
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for lines := bufio.NewReader(screen); ; {
			if line, err := lines.ReadString('B'); err != nil || strings.HasSuffix(line, `for "app": 1.0 of 2.0 MB`) {
				return
			}
		}
	}()
	// Only the expected line ends the download before its time limit does.
	if _, err := Fetch(ctx, request); err == nil || !strings.Contains(err.Error(), "canceled") {
		t.Errorf("got %v", err)
	}
}
