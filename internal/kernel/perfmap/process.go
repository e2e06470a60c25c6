package perfmap

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// OfRunning returns the map of the process that has a folder in /proc: in its own /tmp, and
// under the pid that it knows itself by. It returns nil if the process has ended. If started
// is zero, the program counts as being as old as the process.
func OfRunning(process string, started time.Time) *Map {
	m := &Map{started: started}
	status, _ := os.ReadFile(process + "/status")
	for line := range strings.Lines(string(status)) {
		switch fields := strings.Fields(line); {
		case len(fields) > 1 && fields[0] == "NSpid:":
			m.name = "perf-" + fields[len(fields)-1] + ".map"
		case len(fields) > 2 && fields[0] == "Uid:":
			effective, _ := strconv.ParseUint(fields[2], 10, 32)
			m.owner = uint32(effective)
		}
	}
	if started.IsZero() {
		m.started = startOf(process)
	}
	if m.folder = temporaryFolder(process + "/root"); m.folder == nil {
		return nil
	}
	return m
}

// OfEnded is for a process that ended before it could be looked at. Nothing says who ran it,
// so the file has to be root's or this user's.
func OfEnded(pid int, started time.Time) *Map {
	return &Map{name: fmt.Sprintf("perf-%d.map", pid), owner: uint32(os.Geteuid()), started: started, folder: temporaryFolder("/")}
}

// temporaryFolder opens /tmp under a root, which no link leads out of.
func temporaryFolder(root string) *os.File {
	top, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(top)
	fd, err := unix.Openat2(top, "tmp", &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), root+"/tmp")
}

func startOf(process string) time.Time {
	const startField, tick = 19, 10 * time.Millisecond // counted from the field after the name
	stat, _ := os.ReadFile(process + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var uptime unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return time.Now()
	}
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(uptime.Nano()))
}
