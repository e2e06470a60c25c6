package bpfmap

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestPinsOutliveTheMap(t *testing.T) {
	testenv.RequireGuest(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(unix.Mount("bpf", dir, "bpf", 0, ""))
	defer func() { check(unix.Unmount(dir, 0)) }()
	g, err := NewGlobal("pinned", s32, 0)
	check(err)
	check(g.Set(Slot(7)))
	check(g.Pin(dir + "/first"))
	check(g.Pin(dir + "/second"))
	for name, want := range map[string]string{"first": "there already", "a.b": "no dot"} {
		if err := g.Pin(dir + "/" + name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pinning at %s gave %v, want %q", name, err, want)
		}
	}
	check(g.Close())
	for _, name := range []string{"first", "second"} {
		m, err := OpenPinned(dir + "/" + name)
		check(err)
		value, err := m.Lookup(Slot(0))
		check(err)
		if !bytes.Equal(value, Slot(7)) || m.Name() != "pinned" || m.Value().TypeName() != "int" {
			t.Errorf("%s is %q of %v, and holds %v", name, m.Name(), m.Value(), value)
		}
		check(m.Close())
	}
}
