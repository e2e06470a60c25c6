package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Enter takes over a process that a guest started as its init or as modprobe.
// In any other it returns at once.
func Enter() {
	switch {
	case os.Args[0] == initPath && os.Getpid() == 1:
		err := runInit()
		fmt.Fprintln(os.Stderr, "bpfsh init:", err)
		_ = unix.IoctlSetInt(2, unix.TCSBRK, 1) // let the console drain
		_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
		os.Exit(1)
	case filepath.Base(os.Args[0]) == "modprobe":
		os.Exit(modprobe(os.Args[1:]))
	}
}

// runInit returns only if it fails: the host ends a guest that has finished.
func runInit() error {
	if err := mountAll(earlyMounts); err != nil {
		return err
	}
	if err := loadBootModules(); err != nil {
		return err
	}
	port, err := openPort(jobPort)
	if err != nil {
		return err
	}
	options := bootOptions()
	if err := setOnlineCPUs(options["bpfsh.online"]); err != nil {
		return err
	}
	if err := enterHostFiles(options["bpfsh.cgroup"]); err != nil {
		return err
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up lo: %w", err)
	}
	_ = unix.Sethostname([]byte("guest"))
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1024, Max: 1 << 20})
	keepLockedPagesInPlace()

	host := &link{port: port}
	host.post(kindReady)
	var j job
	if _, payload, err := host.receive(); err != nil {
		return err
	} else if err := json.Unmarshal(payload, &j); err != nil {
		return err
	}
	if err := enterDirectory(string(j.Dir), j.Writable); err != nil {
		return err
	}
	status, err := runJob(host, j)
	if err != nil {
		return err
	}
	unix.Sync()
	host.post(kindExit, byte(status))
	time.Sleep(time.Hour)
	return errors.New("the host has gone")
}

// keepLockedPagesInPlace is for emulator.AvoidPageFaults. It lets every user
// lock memory, and stops the kernel from moving pages, which makes them fault.
func keepLockedPagesInPlace() {
	_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
	// A kernel that lacks one of these does not move pages for that reason.
	_ = writeSetting("/proc/sys/vm/compact_unevictable_allowed", "0")
	_ = writeSetting("/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs", fmt.Sprint(math.MaxInt32))
}

// bootOptions returns the kernel command line's NAME=VALUE words.
func bootOptions() map[string]string {
	line, _ := os.ReadFile("/proc/cmdline")
	options := map[string]string{}
	for _, word := range strings.Fields(string(line)) {
		name, value, _ := strings.Cut(word, "=")
		options[name] = value
	}
	return options
}

func loadBootModules() error {
	paths, _ := filepath.Glob(bootModuleDir + "/*")
	for _, path := range paths {
		image, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		_, name, _ := strings.Cut(filepath.Base(path), "-")
		if err := loadModule(module{name, image}, ""); err != nil {
			return err
		}
		os.Remove(path)
	}
	return nil
}

// openPort waits for a serial port to appear, and for its last user to leave.
func openPort(number int) (*os.File, error) {
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		if paths, _ := filepath.Glob(fmt.Sprint("/dev/vport*p", number)); len(paths) > 0 {
			port, err := os.OpenFile(paths[0], os.O_RDWR, 0)
			if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
				return port, err
			}
		} else if time.Since(start) > 10*time.Second {
			return nil, errors.New("no virtio serial port: the kernel needs VIRTIO_PCI and VIRTIO_CONSOLE")
		}
	}
}

// setOnlineCPUs leaves online just the CPUs of a list such as "0,2".
func setOnlineCPUs(list string) error {
	if list == "" {
		return nil
	}
	wanted := strings.Split(list, ",")
	for _, cpu := range wanted {
		if _, err := os.Stat("/sys/devices/system/cpu/cpu" + cpu); err != nil {
			return fmt.Errorf("bpfsh.online=%s: there is no CPU %q", list, cpu)
		}
	}
	for cpu := 1; ; cpu++ {
		state := "0"
		if slices.Contains(wanted, strconv.Itoa(cpu)) {
			state = "1"
		}
		err := writeSetting(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/online", cpu), state)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// writeSetting writes to a file of the kernel's, which it does not create.
func writeSetting(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.ENOSYS) {
		return nil // a kernel without networking
	} else if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
