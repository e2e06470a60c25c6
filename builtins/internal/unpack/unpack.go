package unpack

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// MachineWord takes a signed or an unsigned 64-bit number.
func MachineWord(n starlark.Int) (int64, error) {
	if signed, ok := n.Int64(); ok {
		return signed, nil
	}
	if unsigned, ok := n.Uint64(); ok {
		return int64(unsigned), nil
	}
	return 0, fmt.Errorf("%s does not fit in 64 bits", n)
}

// Process unpacks the pid of a running process. Process is nil if the
// argument was left out.
type Process struct{ *pidns.Process }

func (a *Process) Unpack(value starlark.Value) error {
	if _, ok := value.(starlark.Int); !ok {
		return fmt.Errorf("got %s, want an int such as child.pid", value.Type())
	}
	var pid int
	err := starlark.AsInt(value, &pid)
	if err == nil {
		a.Process, err = pidns.Find(pid)
	}
	return err
}

// Capacity is a capacity, or 0 if it was left out.
type Capacity uint32

func (a *Capacity) Unpack(value starlark.Value) error {
	var n uint32
	if starlark.AsInt(value, &n) != nil || n == 0 {
		return fmt.Errorf("got %s, want an int from 1 to %d", value, uint32(math.MaxUint32))
	}
	*a = Capacity(n)
	return nil
}

// Number is an int or a float.
type Number struct {
	starlark.Value
	Float float64
}

func (a *Number) Unpack(value starlark.Value) error {
	float, ok := starlark.AsFloat(value)
	if !ok {
		return fmt.Errorf("got %s, want int or float", value.Type())
	}
	*a = Number{value, float}
	return nil
}

// Command is a program and its arguments.
type Command []string

func (a *Command) Unpack(value starlark.Value) error {
	switch value.(type) {
	case *starlark.List, starlark.Tuple:
	case starlark.String:
		return fmt.Errorf(`got a string, want a list such as ["ls", "-l"]; for a shell, pass ["sh", "-c", %s]`, value)
	default:
		return fmt.Errorf("got %s, want a list of strings", value.Type())
	}
	for element := range starlark.Elements(value.(starlark.Iterable)) {
		switch element.(type) {
		case starlark.String, starlark.Bytes, starlark.Int:
		default:
			return fmt.Errorf("element %d: got %s, want string", len(*a), element.Type())
		}
		text := render.Text(element)
		if strings.Contains(text, "\x00") {
			return fmt.Errorf("element %d contains a NUL byte", len(*a))
		}
		*a = append(*a, text)
	}
	if len(*a) == 0 {
		return errors.New("the list is empty; it starts with the program to run")
	}
	return nil
}

// CPUs is a CPU id or a list of them.
type CPUs []int

func (a *CPUs) Unpack(value starlark.Value) error {
	const mostCPUs = 8192
	ids, ok := value.(starlark.Sequence)
	if !ok {
		ids = starlark.Tuple{value}
	}
	if ids.Len() == 0 || ids.Len() > mostCPUs {
		return fmt.Errorf("got %d CPUs, want from 1 to %d", ids.Len(), mostCPUs)
	}
	for id := range starlark.Elements(ids) {
		cpu, err := starlark.AsInt32(id)
		if err != nil {
			return err
		}
		*a = append(*a, cpu)
	}
	return nil
}
