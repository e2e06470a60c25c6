package processlib

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"go.starlark.net/starlark"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

// signalArg is a signal's number or its name, with or without SIG.
type signalArg syscall.Signal

func (a *signalArg) Unpack(value starlark.Value) error {
	name, isName := starlark.AsString(value)
	name = "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")
	given, _ := starlark.AsInt32(value)
	for number := 1; sysnames.Signal(number) != ""; number++ {
		if number == given || isName && sysnames.Signal(number) == name {
			*a = signalArg(number)
			return nil
		}
	}
	return fmt.Errorf(`%s is not a signal; give a name such as "SIGTERM", or a number from 1 to 64`, value)
}

// inputArg is what a child reads.
type inputArg struct{ data *string }

func (a *inputArg) Unpack(value starlark.Value) error {
	switch value := value.(type) {
	case starlark.String:
		a.data = new(string(value))
	case starlark.Bytes:
		a.data = new(string(value))
	default:
		return fmt.Errorf("got %s, want the input itself, as a string or bytes", value.Type())
	}
	return nil
}

// open puts the input in a file in memory, so that nothing has to feed the child as it reads.
func (a inputArg) open() (*os.File, error) {
	fd, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("stdin: %w", err)
	}
	file := os.NewFile(uintptr(fd), "stdin")
	if _, err = file.WriteString(*a.data); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
