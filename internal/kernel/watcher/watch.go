package watcher

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/lineage"
	"github.com/bpfsh/bpfsh/internal/kernel/structops"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

const (
	// processName is one that pkill bpfsh does not match.
	processName    = "bpf-watcher"
	familyVariable = "BPFSH_WATCHER"

	// The watcher's descriptors.
	leashFD, readyFD, ledgerFD = 3, 4, 5
)

// The watcher is this same executable, started again under processName. It takes
// over during initialisation, so it works in any program that embeds bpfsh.
func init() {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	if err := watch(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", processName, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func watch() error {
	// Whoever may run a set-user-ID program may not hand it a ledger.
	var stat unix.Stat_t
	family, err := strconv.ParseUint(os.Getenv(familyVariable), 10, 64)
	if err != nil || family == 0 || unix.Fstat(ledgerFD, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return errors.New("this name is for bpfsh's own use")
	}
	watched, err := lineage.Parent()
	if err != nil {
		return err
	}
	settle()
	if _, err := unix.Write(readyFD, []byte{0}); err != nil {
		return err
	}
	if _, err := io.ReadAll(os.NewFile(leashFD, "leash")); err != nil {
		return err
	}
	// Processes go first, since they keep cgroups in use.
	return errors.Join(lineage.EndMarked(watched, lineage.Family(family).Has), clearLedger())
}

// settle does what is good to do, but no reason to give up if it fails.
func settle() {
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	_ = lineage.Spare()
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
	// What bpfsh itself inherited may be a pipe whose end somebody waits for.
	descriptors, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range descriptors {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > ledgerFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

func clearLedger() error {
	text, err := io.ReadAll(io.NewSectionReader(os.NewFile(ledgerFD, "ledger"), 0, math.MaxInt64))
	for _, line := range slices.Backward(slices.Collect(strings.Lines(string(text)))) {
		var group cgroup.Remains
		var table uint32
		var probes string
		var graph tracefs.GraphOptions
		if _, mismatch := fmt.Sscanf(line, cgroupLine, &group.Dir, &group.ID, &group.Maker); mismatch == nil {
			err = errors.Join(err, group.Remove())
		} else if _, mismatch := fmt.Sscanf(line, tableLine, &table); mismatch == nil {
			err = errors.Join(err, structops.Unregister(table))
		} else if _, mismatch := fmt.Sscanf(line, probesLine, &probes); mismatch == nil {
			err = errors.Join(err, tracefs.RemoveProbes(probes))
		} else if _, mismatch := fmt.Sscanf(line, graphLine, &graph.Fork, &graph.Interrupts); mismatch == nil {
			err = errors.Join(err, tracefs.StopGraph(graph))
		}
	}
	return err
}
