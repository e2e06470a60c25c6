// Package inguest tells a process whether it runs in one of bpfsh's guests, and
// which of its files will outlast that guest.
package inguest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Self is where a guest has the program that booted it.
const Self = "/run/bpfsh/bpfsh"

// CheckLasting refuses a folder whose new files would not reach the host.
func CheckLasting(dir string) error {
	if _, err := os.Stat(Self); err != nil {
		return nil //nolint:nilerr // this is no guest
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return err
	}
	if stat.Type != unix.FUSE_SUPER_MAGIC {
		return errors.New("a file there would end with the guest; save it under the directory in which the guest was started")
	}
	return nil
}
