package perfevent

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

const modifierLetters = "ukhIGHpDe"

func areModifiers(text string) bool { return strings.Trim(text, modifierLetters) == "" }

// parseModifiers gives bits of perf_event_attr. Naming any of a set of places
// to count in excludes the rest of that set.
func parseModifiers(text string) (bits uint64, err error) {
	for _, letter := range text {
		if !strings.ContainsRune(modifierLetters, letter) {
			return 0, fmt.Errorf("unknown modifier %q; the modifiers are %s", letter, modifierLetters)
		}
		if n := strings.Count(text, string(letter)); n > 3 || n > 1 && letter != 'p' {
			return 0, fmt.Errorf("the modifier %q is repeated too often", letter)
		}
	}
	for letters, exclusions := range map[string][]uint64{
		"ukh": {unix.PerfBitExcludeUser, unix.PerfBitExcludeKernel, unix.PerfBitExcludeHv},
		"GH":  {unix.PerfBitExcludeGuest, unix.PerfBitExcludeHost},
	} {
		for i, letter := range letters {
			if strings.ContainsAny(text, letters) && !strings.ContainsRune(text, letter) {
				bits |= exclusions[i]
			}
		}
	}
	for letter, bit := range map[string]uint64{
		"I": unix.PerfBitExcludeIdle, "D": unix.PerfBitPinned, "e": unix.PerfBitExclusive, "p": unix.PerfBitPreciseIPBit1,
	} {
		bits |= bit * uint64(strings.Count(text, letter))
	}
	return bits, nil
}

const (
	modeBits    = unix.PerfBitExcludeUser | unix.PerfBitExcludeKernel
	guestBits   = unix.PerfBitExcludeGuest | unix.PerfBitExcludeHost
	preciseBits = unix.PerfBitPreciseIPBit1 | unix.PerfBitPreciseIPBit2
	// leaderBits are about a whole group, and only its first event may have them.
	leaderBits = unix.PerfBitPinned | unix.PerfBitExclusive
)

// CheckSampling refuses an event that cannot be sampled as its name says.
func (e Event) CheckSampling() error {
	if e.isShared() {
		return fault.Unsupportedf("%s counts for several CPUs at once, and takes no samples; count it with perf.open", e.Name)
	}
	return e.checkModifiers(true, e.IsHardware())
}

// checkModifiers refuses those that the kernel would accept and then ignore.
// An event takes turns on the hardware if any event of its group does.
func (e Event) checkModifiers(sampled, takesTurns bool) error {
	has := func(bits uint64) bool { return e.Bits&bits != 0 }
	var reason string
	switch {
	case e.Bits&modeBits == modeBits && (!e.IsHardware() || runtime.GOARCH == "amd64"):
		reason = "would count nothing: it has no hypervisor mode for the modifier h to choose"
	case has(modeBits) && e.IsClock() && !sampled:
		reason = "would count user and kernel time alike: the kernel applies a clock's modifiers only to samples"
	case has(modeBits) && e.is(unix.PERF_TYPE_TRACEPOINT):
		reason = "would count everything or nothing: the modifiers u and k do not divide a tracepoint's events"
	case has(guestBits) && !e.IsHardware():
		reason = "would count guests and the host alike: only hardware events heed the modifiers G and H"
	case has(unix.PerfBitExcludeIdle) && (!e.IsClock() || !sampled):
		reason = "would include the idle task: only the samples of a clock heed the modifier I"
	case has(leaderBits) && !takesTurns:
		reason = "needs no hardware counter, so the kernel would ignore the modifiers D and e"
	case has(preciseBits) && !sampled:
		reason = "is only counted here, and the modifier p is for samples"
	case has(preciseBits) && !e.mayBePrecise():
		reason = "has no precise samples, so the kernel would ignore the modifier p"
	default:
		return nil
	}
	return fault.Unsupportedf("%s %s", e.Name, reason)
}

// mayBePrecise leaves the last word to PMUs that know of precise samples. The
// others, such as Arm's, accept the request and do nothing about it.
func (e Event) mayBePrecise() bool {
	return e.IsHardware() && slices.ContainsFunc(e.pmus.list("."), func(pmu string) bool {
		_, knows := e.pmus.read(pmu, "caps", "max_precise")
		return knows
	})
}
