package tracefs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

const (
	probesFile  = "kprobe_events"
	groupPrefix = "bpfsh_"
)

// MostReturnSlots is the most calls that the kernel lets one kretprobe await.
const MostReturnSlots = 4096

// NewGroup returns a category of events that nobody else uses.
func NewGroup() string { return groupPrefix + strings.ToLower(rand.Text()) }

// AddReturnProbe defines a kretprobe on a symbol or an address, with room for
// that many calls at once. It does nothing until a perf event opens it. No
// descriptor holds it, so it stays until RemoveProbes.
func AddReturnProbe(event Event, place string, slots int) error {
	file, err := openProbes()
	if err != nil {
		return err
	}
	defer unix.Close(file)
	_, err = unix.Write(file, fmt.Appendf(nil, "r%d:%s/%s %s\n", slots, event.Category, event.Name, place))
	return err
}

// CheckProbes reports why probes cannot be defined, if they cannot.
func CheckProbes() error {
	file, err := openProbes()
	if err != nil {
		return err
	}
	return unix.Close(file)
}

// RemoveProbes removes the probes of a group. It waits for those that are
// still open, as they are while a killed process is taken apart.
func RemoveProbes(group string) error {
	const patience, pause = 10 * time.Second, 10 * time.Millisecond
	if !strings.HasPrefix(group, groupPrefix) {
		return fmt.Errorf("%s is not one of bpfsh's groups of probes", group)
	}
	for lastProgress := time.Now(); ; time.Sleep(pause) {
		removed, err := removeIdleProbes(group)
		if removed > 0 {
			lastProgress = time.Now()
		}
		if !errors.Is(err, unix.EBUSY) || time.Since(lastProgress) > patience {
			return errno.Explain(err, "remove the kretprobes "+group+" from tracefs")
		}
	}
}

func removeIdleProbes(group string) (removed int, failure error) {
	text, err := read(probesFile)
	if err != nil {
		return 0, err
	}
	file, err := openProbes()
	if err != nil {
		return 0, err
	}
	defer unix.Close(file)
	for line := range strings.Lines(text) {
		definition, _, _ := strings.Cut(line, " ")
		if _, event, _ := strings.Cut(definition, ":"); strings.HasPrefix(event, group+"/") {
			if _, err := unix.Write(file, []byte("-:"+event+"\n")); err != nil {
				failure = err
			} else {
				removed++
			}
		}
	}
	return removed, failure
}

func openProbes() (int, error) {
	const mode = unix.O_WRONLY | unix.O_APPEND | unix.O_CLOEXEC // truncating would remove everyone's probes
	top, err := root()
	if err != nil {
		return -1, err
	}
	return unix.Openat(top, probesFile, mode, 0)
}
