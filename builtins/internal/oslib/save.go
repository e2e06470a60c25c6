package oslib

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// SaveFile writes a result, which must not end with a guest.
func SaveFile(call *api.Call, path string, data []byte) error {
	return writeWith(atomicfile.Save, call, path, data)
}

// writeWith sends what is meant for stdout or stderr the way that print goes.
func writeWith(write func(string, []byte) error, call *api.Call, path string, data []byte) error {
	switch fd, ok := atomicfile.Descriptor(path); {
	case ok && fd == unix.Stdout:
		_, err := call.Stdout.Write(data)
		return err
	case ok && fd == unix.Stderr:
		_, err := call.Stderr.Write(data)
		return err
	}
	if err := call.Flush(); err != nil { // the path may lead to the same terminal or pipe
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return untilCancelled(call.Context(), func() error { return write(path, data) })
	}
	return write(path, data)
}

// untilCancelled abandons a job that may block for ever, as opening a FIFO can.
func untilCancelled(ctx context.Context, job func() error) error {
	result := make(chan error, 1)
	go func() { result <- job() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
