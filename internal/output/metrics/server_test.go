package metrics

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/output/httpserver"
)

func TestServer(t *testing.T) {
	woken := make(chan struct{}, 1)
	s, err := Listen("127.0.0.1:0", func() { woken <- struct{}{} })
	if err != nil {
		t.Fatal(err)
	}
	send := func(request string) net.Conn {
		conn, err := net.Dial("tcp", s.Address())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		if _, err := io.WriteString(conn, request); err != nil {
			t.Fatal(err)
		}
		return conn
	}
	silent := send("")
	cases := []struct {
		request, status, end string
		scrapes              bool
		err                  error
	}{
		{"GET /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n", "200", "\r\n\r\nup 1\n", true, nil},
		{"HEAD /metrics HTTP/1.1\nHost: x\n\n", "200", "close\r\n\r\n", true, nil},
		{"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n", "500", "broken\n", true, errors.New("broken")},
		{"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "404", "/metrics\n", false, nil},
		{"POST /metrics HTTP/1.1\r\nHost: x\r\n\r\n", "405", "GET\n", false, nil},
		{"hello\n\n", "400", "Bad Request", false, nil},
	}
	for range httpserver.MaxConnections/len(cases) + 1 { // every slot is used again
		for _, c := range cases {
			conn := send(c.request)
			if c.scrapes {
				<-woken
				s.Answer(func() ([]byte, error) { return []byte("up 1\n"), c.err })
			}
			reply, _ := io.ReadAll(conn)
			if !strings.HasPrefix(string(reply), "HTTP/1.1 "+c.status) || !strings.HasSuffix(string(reply), c.end) {
				t.Fatalf("%.40q gave %q", c.request, reply)
			}
		}
	}
	s.Answer(func() ([]byte, error) { t.Error("read with no scrape waiting"); return nil, nil })
	waiting := send(cases[0].request)
	<-woken
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	for _, conn := range []net.Conn{silent, waiting} {
		if reply, _ := io.ReadAll(conn); strings.Contains(string(reply), "200 OK") {
			t.Errorf("got %q after Close", reply)
		}
	}
}

func TestAVastHeaderIsRefused(t *testing.T) {
	s, err := Listen("127.0.0.1:0", func() { t.Error("it was taken for a scrape") })
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	conn, err := net.Dial("tcp", s.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "GET /metrics HTTP/1.1\r\nHost: "+strings.Repeat("x", 2*httpserver.MaxHeader)+"\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	if reply, _ := io.ReadAll(conn); !strings.HasPrefix(string(reply), "HTTP/1.1 431") {
		t.Errorf("got %q", reply)
	}
}
