package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestNotAKernel(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int{"empty": 0, "zeros": 1 << 20} {
		if err := os.WriteFile(filepath.Join(dir, name), make([]byte, size), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{dir, dir + "/empty", dir + "/zeros", "/bin/sh"} {
		if _, err := openImage(path); err == nil || !strings.Contains(err.Error(), "not a Linux kernel") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestDebianImages(t *testing.T) {
	for _, name := range testenv.Kernels {
		path := testenv.Kernel(t, name)
		im, err := openImage(path)
		if err != nil {
			t.Fatal(err)
		}
		if want := strings.TrimPrefix(filepath.Base(path), "vmlinuz-"); im.release != want {
			t.Errorf("release %q, want %q", im.release, want)
		}
		if im.cache != "" && im.bootFile() == im.path {
			t.Errorf("%s: the payload was not unpacked", name)
		}
		short := filepath.Join(t.TempDir(), "short")
		if err := os.WriteFile(short, im.header, 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := openImage(short); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%s, cut short: %v", name, err)
		}
		modules, err := findModules(im).withDependencies("tcp-diag", "inet_diag", "built_in")
		var names []string
		for _, m := range modules {
			names = append(names, m.Name)
		}
		if want := []string{"inet_diag", "tcp_diag"}; !slices.Equal(names, want) {
			t.Errorf("%s: modules %v (%v), want %v", name, names, err, want)
		}
	}
}

func TestCacheKeepsRecentKernels(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	info, err := os.Stat(".")
	if err != nil {
		t.Fatal(err)
	}
	var caches []cache
	for i := range cachedKernels + 2 {
		c := openCache(fmt.Sprint("vmlinuz-", i), info)
		if err := os.Chtimes(string(c), time.Time{}, time.Unix(int64(i+1), 0)); err != nil {
			t.Fatal(err)
		}
		caches = append(caches, c)
	}
	for i, c := range caches {
		if _, err := os.Stat(string(c)); (err == nil) != (i >= 2) {
			t.Errorf("kernel %d: %v", i, err)
		}
	}
}
