package process

import "golang.org/x/sys/unix"

// A lifeline is both ends of a pipe, each set to send SIGKILL to a process or
// a process group when the other closes, as happens however bpfsh ends. Unlike
// Pdeathsig it reaches grandchildren and survives a change of user, and unlike
// kill(2) it cannot hit a reused id.
type lifeline []int

func newLifeline(target int) (lifeline, error) {
	ends := make(lifeline, 2)
	if err := unix.Pipe2(ends, unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	for _, fd := range ends {
		for _, setting := range [][2]int{{unix.F_SETOWN, target}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(fd), setting[0], setting[1]); err != nil {
				ends.cut()
				return nil, err
			}
		}
	}
	return ends, nil
}

func (l *lifeline) cut() {
	for _, fd := range *l {
		unix.Close(fd)
	}
	*l = nil
}
