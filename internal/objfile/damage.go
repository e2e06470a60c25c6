package objfile

import (
	"errors"
	"fmt"
)

// Damage is a fault at an offset in a section or a header.
type Damage struct {
	Section string
	Offset  uint64
	Cause   string
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s, offset %#x: %s", d.Section, d.Offset, d.Cause)
}

// Damaged returns a *Damage.
func Damaged(section string, offset uint64, format string, args ...any) error {
	return &Damage{section, offset, fmt.Sprintf(format, args...)}
}

// IsDamage reports whether err is about what a file holds, and not about reaching it.
func IsDamage(err error) bool { return errors.As(err, new(*Damage)) }

// ErrGuarded is wrapped by the errors that Guard makes.
var ErrGuarded = errors.New("damaged")

// Guard, when deferred, turns any panic into the error "SUBJECT is damaged: CAUSE".
// Use it around debug/elf, debug/dwarf and other parsers that may panic on bad input.
func Guard(subject string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s is %w: %v", subject, ErrGuarded, cause)
	}
}

// failure is the panic that Fail raises.
type failure struct{ error }

// Fail abandons a read, and carries err up to a deferred Catch or Guard. It spares
// the inner loops of a parser a check after every number.
func Fail(err error) { panic(failure{err}) }

// Must returns value, or calls Fail if there is an error.
func Must[T any](value T, err error) T {
	if err != nil {
		Fail(err)
	}
	return value
}

// Catch, when deferred, stores the error given to Fail. Any other panic goes on,
// so it suits our own parsers, where a panic is a bug.
func Catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	case interface{ Addr() uintptr }: // only after debug.SetPanicOnFault
		*err = errors.New("the file shrank or became unreadable while it was being read")
	default:
		panic(cause)
	}
}
