package vm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/vm/virtiofs"
)

// A machine is a running QEMU and the servers behind its devices. They are
// joined by nameless sockets and files only, so nothing can be left behind.
type machine struct {
	qemu     *exec.Cmd
	exited   chan struct{}
	modules  *moduleTree
	job      *net.UnixConn
	sockets  []*net.UnixConn
	servers  sync.WaitGroup
	console  tail
	messages tail // QEMU's own, and the servers'
	devices  int
	err      error
}

func startMachine(config Config, im *image, dir string) (*machine, error) {
	qemu, err := exec.LookPath(im.arch.qemu)
	if err != nil {
		return nil, fmt.Errorf("a guest needs %s; on Debian: apt-get install %s", im.arch.qemu, im.arch.qemuPackage)
	}
	m := &machine{qemu: exec.Command(qemu), exited: make(chan struct{}), modules: findModules(im)}
	modules, err := m.modules.withDependencies(bootModules...)
	if err != nil {
		return nil, err
	}
	initramfs, err := buildInitramfs(cmp.Or(config.Init, "/proc/self/exe"), im.arch, modules)
	if err != nil {
		return nil, err
	}
	m.add("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none")
	kvm := im.arch.hasKVM()
	m.addProcessors(config, im.arch, kvm)
	m.add("-kernel", im.bootFile(), "-append", commandLine(config, im.arch, kvm))
	m.add("-initrd", fmt.Sprint("/proc/self/fd/", m.inherit(initramfs)))

	m.serve("console", func(c *net.UnixConn) error { _, err := io.Copy(&m.console, c); return err })
	m.add("-serial", "chardev:console")
	m.job = m.socket("job")
	m.serve("modules", m.serveModules)
	m.addPCI("virtio-serial-pci,max_ports=3")
	m.add("-device", fmt.Sprintf("virtserialport,chardev=job,nr=%d", jobPort))
	m.add("-device", fmt.Sprintf("virtserialport,chardev=modules,nr=%d", modulePort))
	m.share(rootTag, cmp.Or(config.Root, "/"), false)
	if sharesWritable(dir) {
		m.share(workTag, dir, true)
	}

	if m.err == nil {
		m.err = m.launch()
	}
	for _, file := range m.qemu.ExtraFiles {
		file.Close()
	}
	if m.err != nil {
		m.stop()
		return nil, fmt.Errorf("start %s: %w", qemu, m.err)
	}
	return m, nil
}

func commandLine(config Config, arch *architecture, kvm bool) string {
	args := []string{
		"console=" + arch.console, "quiet", "rdinit=" + initPath,
		"panic=-1 oops=panic", // results from a damaged kernel are not to be trusted
		"mitigations=off cryptomgr.notests",
		arch.kernelArgs,
	}
	if !kvm {
		args = append(args, arch.emulatedArgs, clockArgs(arch), "bpfsh.emulated=1") // benchmarks look for it
	}
	return strings.Join(append(args, config.KernelArgs), " ")
}

func (m *machine) add(args ...string) { m.qemu.Args = append(m.qemu.Args, args...) }

// addPCI puts every device in one slot: the guest takes 150 ms of emulation to
// route each slot's interrupt.
func (m *machine) addPCI(device string) {
	m.add("-device", fmt.Sprintf("%s,multifunction=on,addr=2.%d", device, m.devices))
	m.devices++
}

func (m *machine) addProcessors(config Config, arch *architecture, kvm bool) {
	if kvm {
		m.add("-accel", "kvm", "-cpu", "host")
	} else {
		// With a thread for each CPU, patching kernel text crashes the guest.
		m.add("-accel", "tcg,thread=single", "-cpu", arch.emulatedCPU)
		if config.CountInstructions {
			m.add("-icount", "shift=3")
		}
	}
	m.add("-smp", fmt.Sprint(config.CPUs), "-m", fmt.Sprint(config.MemoryMiB))
	m.add("-object", fmt.Sprintf("memory-backend-memfd,id=memory,share=on,size=%dM", config.MemoryMiB))
	m.add("-machine", arch.machine+",memory-backend=memory")
}

// inherit hands file to QEMU and returns its number there.
func (m *machine) inherit(file *os.File) int {
	m.qemu.ExtraFiles = append(m.qemu.ExtraFiles, file)
	return 2 + len(m.qemu.ExtraFiles)
}

// socket adds a character device and returns its other end, or sets m.err.
func (m *machine) socket(id string) *net.UnixConn {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		m.err = err
		return nil
	}
	m.add("-chardev", fmt.Sprintf("socket,id=%s,fd=%d", id, m.inherit(os.NewFile(uintptr(pair[1]), id))))
	ours := os.NewFile(uintptr(pair[0]), id)
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		m.err = err
		return nil
	}
	m.sockets = append(m.sockets, conn.(*net.UnixConn))
	return conn.(*net.UnixConn)
}

// serve runs a server behind a new character device. If it fails, the guest
// would wait for ever, so the job's link is cut.
func (m *machine) serve(id string, server func(*net.UnixConn) error) {
	conn, job := m.socket(id), m.job
	if conn == nil {
		return
	}
	m.servers.Go(func() {
		err := server(conn)
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
			return
		}
		fmt.Fprintln(&m.messages, err)
		if job != nil {
			job.Close()
		}
	})
}

func (m *machine) share(tag, dir string, writable bool) {
	m.serve(tag, func(c *net.UnixConn) error { return virtiofs.Serve(c, dir, writable) })
	m.addPCI(fmt.Sprintf("vhost-user-fs-pci,chardev=%s,tag=%[1]s,queue-size=%d", tag, virtiofs.QueueSize))
}

// serveModules answers the guest's modprobe.
func (m *machine) serveModules(conn *net.UnixConn) error {
	guest := &link{port: conn}
	for {
		_, request, err := guest.receive()
		if err != nil {
			return err
		}
		name, mark, _ := strings.Cut(string(request), " ")
		guest.post(kindModuleMark, []byte(mark)...)
		modules, err := m.modules.request(name)
		if err != nil {
			guest.post(kindModulesDone, []byte(err.Error())...)
			continue
		}
		for _, module := range modules {
			guest.post(kindModule, append([]byte(module.Name+"\x00"), module.Image...)...)
		}
		guest.post(kindModulesDone)
	}
}

func (m *machine) launch() error {
	m.qemu.Stdout, m.qemu.Stderr = &m.messages, &m.messages
	// Its own process group keeps the terminal's signals from it.
	m.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL, Setpgid: true}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the thread that forked ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(m.exited)
		err := m.qemu.Start()
		started <- err
		if err == nil {
			_ = m.qemu.Wait() // lastWords reads ProcessState
		}
	}()
	return <-started
}

// stop ends QEMU. The guest has no disk to save.
func (m *machine) stop() {
	if m.qemu.Process != nil {
		_ = m.qemu.Process.Kill()
		<-m.exited
	}
	m.servers.Wait()
	for _, conn := range m.sockets {
		conn.Close()
	}
}

// lastWords explains a failure, after stop.
func (m *machine) lastWords(booted bool) string {
	var text string
	if console := m.console.String(); console != "" {
		text += "\nThe end of its console:\n" + console
	} else {
		text += "\nIts console is empty."
	}
	if messages := m.messages.String(); messages != "" {
		text += "\nQEMU said:\n" + messages
	}
	if !booted && m.modules.dir == "" && m.console.String() != "" {
		text += "\nNo modules were found beside the image, in ../lib/modules/RELEASE. Without them the kernel" +
			" needs VIRTIO_PCI, VIRTIO_CONSOLE and VIRTIO_FS built in."
	}
	return text
}
