package perfevent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

const pmuDirectory = "/sys/bus/event_source/devices"

// Lookup finds an event by perf's name for it: cycles, L1-dcache-load-misses,
// r1a8, cpu/event=0xa8,umask=1/ or sched:sched_switch, each with any modifiers.
func Lookup(name string) (Event, error) {
	return catalogue{pmus{os.DirFS(pmuDirectory)}, tracepoint}.lookup(name)
}

// catalogue is where the events that differ between machines are described.
type catalogue struct {
	pmus       pmus
	tracepoint func(category, name string) (Event, error)
}

func (c catalogue) lookup(name string) (Event, error) {
	event, modifiers, err := c.unmodified(name)
	if err == nil {
		event.Bits, err = parseModifiers(modifiers)
	}
	switch {
	case errors.Is(err, ErrUnknown):
		base, _, _ := strings.Cut(name, ":")
		known := slices.Concat(SoftwareNames(), HardwareNames(), cacheNames(), c.pmus.eventNames())
		return Event{}, fmt.Errorf("%w %q%s", ErrUnknown, name, fault.Suggest(base, known))
	case err != nil:
		return Event{}, fmt.Errorf("perf event %q: %w", name, err)
	}
	event.Name, event.pmus = name, c.pmus
	return event, nil
}

// ErrUnknown is the error of a name that no event has.
var ErrUnknown = errors.New("unknown perf event")

func (c catalogue) unmodified(name string) (event Event, modifiers string, err error) {
	if pmu, rest, ok := strings.Cut(name, "/"); ok {
		terms, modifiers, closed := strings.Cut(rest, "/")
		if !closed {
			return event, "", errors.New("it lacks the closing slash of pmu/event/")
		}
		event, err = c.pmus.event(pmu, terms)
		return event, strings.TrimPrefix(modifiers, ":"), err
	}
	base, rest, qualified := strings.Cut(name, ":")
	if event, err = c.plain(base); errors.Is(err, ErrUnknown) && qualified && !areModifiers(rest) {
		point, modifiers, _ := strings.Cut(rest, ":")
		event, err = c.tracepoint(base, point)
		return event, modifiers, err
	}
	return event, rest, err
}

func (c catalogue) plain(name string) (Event, error) {
	if config, ok := software[name]; ok {
		return encoded(unix.PERF_TYPE_SOFTWARE, config), nil
	}
	generic, err := parseGeneric(name)
	switch {
	case errors.Is(err, ErrUnknown):
		return c.pmus.alias(name)
	case err != nil:
		return Event{}, err
	}
	return c.pmus.onEveryCore(generic)
}

// parseGeneric reads the names that mean something to any processor.
func parseGeneric(name string) (Encoding, error) {
	if config, ok := hardware[name]; ok {
		return Encoding{Type: unix.PERF_TYPE_HARDWARE, Config: config}, nil
	}
	if config, ok := parseRaw(name); ok {
		return Encoding{Type: unix.PERF_TYPE_RAW, Config: config}, nil
	}
	config, err := parseCache(name)
	return Encoding{Type: unix.PERF_TYPE_HW_CACHE, Config: config}, err
}

func parseRaw(name string) (config uint64, ok bool) {
	digits, ok := strings.CutPrefix(name, "r")
	config, err := strconv.ParseUint(strings.TrimPrefix(digits, "0x"), 16, 64)
	return config, ok && err == nil
}

func tracepoint(category, name string) (Event, error) {
	id, err := tracefs.Event{Category: category, Name: name}.ID()
	if errors.Is(err, fs.ErrNotExist) {
		all, _ := tracefs.Events()
		var names []string
		for _, event := range all {
			names = append(names, event.Category+":"+event.Name)
		}
		err = fmt.Errorf("no such tracepoint%s", fault.Suggest(category+":"+name, names))
	}
	return encoded(unix.PERF_TYPE_TRACEPOINT, id), err
}
