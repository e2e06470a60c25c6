package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// workloadFlag makes the test binary run the workloads named after it, for a
	// tool to find, in place of the tests.
	workloadFlag = "--tool-workload"

	hostileName  = "/nonesuch/\x1b[31m\n\xff\"<b>"
	toolDisk     = "/dev/nullb0"
	toolPort     = 4801
	closedPort   = 4802
	touchedPages = 5000
)

var longPath = strings.Repeat("/.", 2000) + "/dev/zero"

var toolWorkloads = map[string]func(){
	"pause":      pauseWorkload,
	"read":       func() { must(io.ReadAll(os.Stdin)) },
	"exec":       execWorkload,
	"paths":      pathsWorkload,
	"signals":    signalsWorkload,
	"calls":      callsWorkload,
	"files":      filesWorkload,
	"disk":       diskWorkload,
	"connect":    connectWorkload,
	"retransmit": retransmitWorkload,
	"outage":     outageWorkload,
	"fastopen":   fastOpenWorkload,
	"overlay":    overlayWorkload,
	"unnamed":    unnamedWorkload,
	"refused":    refusedWorkload,
	"pair":       func() { pair.client, pair.server = connectedPair(unix.AF_INET, unix.IPPROTO_TCP) },
	"multipath":  func() { connectedPair(unix.AF_INET, unix.IPPROTO_MPTCP) },
	"capability": capabilityWorkload,
	"sleep":      sleepWorkload,
	"spin":       spinWorkload,
	"hog":        func() { renameThread("hog"); touchPages(1 << 16) },
	"touch":      func() { touchPages(touchedPages) },

	"stop":              stopWorkload,
	"ring paths":        ringPathsWorkload,
	"ring sockets":      ringSocketsWorkload,
	"ring server":       ringServerWorkload,
	"ring quiet accept": ringQuietAcceptWorkload,
	"flood":             floodWorkload,
	"ring files":        ringFilesWorkload,
	"other files":       otherFilesWorkload,
	"interrupted":       interruptedWorkload,
	"refused opens":     refusedOpensWorkload,
	"large write":       largeWriteWorkload,

	"known file":  knownFileWorkload,
	"aio":         aioWorkload,
	"syncs":       syncsWorkload,
	"lookups":     lookupsWorkload,
	"cache":       cacheWorkload,
	"dirty":       dirtyWorkload,
	"contend":     contendWorkload,
	"packets":     packetsWorkload,
	"swap":        swapWorkload,
	"exchange":    exchangeWorkload,
	"overflow":    overflowWorkload,
	"drops":       dropsWorkload,
	"clean close": cleanCloseWorkload,
	"bpf":         bpfWorkload,
	"major":       majorFaultsWorkload,
	"own network": ownNetwork,

	"kernel memory": kernelMemoryWorkload,
}

// During init, the goroutine stays on the process's first thread.
func init() {
	if len(os.Args) > 1 && os.Args[1] == workloadFlag {
		for _, name := range os.Args[2:] {
			toolWorkloads[name]()
		}
		os.Exit(0)
	}
}

func workload(names ...string) []string {
	return append([]string{must(os.Executable()), workloadFlag}, names...)
}

func must[T any](value T, err error) T {
	succeed(err)
	return value
}

func succeed(err error) {
	if err != nil {
		panic(err)
	}
}

func pauseWorkload() {
	fmt.Println("ready")
	must(io.ReadAll(os.Stdin))
}

func execWorkload() {
	// The first true is a grandchild.
	succeed(exec.Command("/bin/sh", "-c", `/bin/true "a b" "" "$0"; :`, hostileName).Run())
	succeed(exec.Command("/bin/true", "long", strings.Repeat("x", 5000)).Run())
	_ = unix.Exec("/nonesuch/program", []string{"program"}, nil)
}

func pathsWorkload() {
	succeed(unix.Close(must(unix.Open("/dev/zero", unix.O_RDWR, 0))))
	succeed(unix.Close(must(unix.Openat2(unix.AT_FDCWD, "/dev/full", &unix.OpenHow{Flags: unix.O_WRONLY}))))
	_, _ = unix.Open(hostileName, unix.O_RDONLY, 0)
	succeed(unix.Close(must(unix.Open(longPath, unix.O_RDONLY, 0))))
	succeed(unix.Statfs(longPath, new(unix.Statfs_t)))
	succeed(unix.Stat("/dev/zero", new(unix.Stat_t)))
	_ = unix.Statx(unix.AT_FDCWD, hostileName, 0, 0, new(unix.Statx_t))
}

func signalsWorkload() {
	signal.Ignore(unix.SIGUSR1, unix.SIGUSR2)
	succeed(unix.Kill(os.Getpid(), unix.SIGUSR1))
	succeed(unix.PidfdSendSignal(must(unix.PidfdOpen(os.Getpid(), 0)), unix.SIGUSR2, nil, 0))
	_ = unix.Kill(1<<30, unix.SIGHUP) // above every pid
}

func callsWorkload() {
	for range 25 {
		must(unix.Getsid(0))
	}
	for range 4 {
		_, _ = unix.Getsid(1 << 30)
	}
}

// refusedWorkload has seccomp fail three calls of getpgid.
func refusedWorkload() {
	refuse(unix.SYS_GETPGID, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
	for range 3 {
		_, _ = unix.Getpgid(0)
	}
}

// refusedOpensWorkload is killed by the second refusal.
func refusedOpensWorkload() {
	refuse(unix.SYS_OPENAT, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
	_, _ = unix.Open("/refused", unix.O_RDONLY, 0)
	succeed(unix.Setrlimit(unix.RLIMIT_CORE, new(unix.Rlimit)))
	refuse(unix.SYS_OPENAT, unix.SECCOMP_RET_KILL_PROCESS)
	_, _ = unix.Open("/fatal", unix.O_RDONLY, 0)
}

// interruptedWorkload has a signal interrupt two calls as they wait. The kernel restarts flock, and fails rt_sigsuspend.
func interruptedWorkload() {
	file := must(unix.MemfdCreate("lock", 0))
	succeed(unix.Flock(file, unix.LOCK_EX))
	second, thread := must(unix.Open(fmt.Sprint("/proc/self/fd/", file), unix.O_RDONLY, 0)), unix.Gettid()
	awaitCall := func(number int) {
		for !strings.HasPrefix(string(must(os.ReadFile(fmt.Sprintf("/proc/self/task/%d/syscall", thread)))), fmt.Sprint(number, " ")) {
			time.Sleep(time.Millisecond)
		}
	}
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, unix.SIGUSR1)
	go func() {
		awaitCall(unix.SYS_FLOCK)
		succeed(unix.Tgkill(os.Getpid(), thread, unix.SIGUSR1))
		<-handled
		succeed(unix.Close(file))
		awaitCall(unix.SYS_RT_SIGSUSPEND)
		succeed(unix.Tgkill(os.Getpid(), thread, unix.SIGUSR1))
	}()
	succeed(unix.Flock(second, unix.LOCK_EX))
	_, _, _ = unix.Syscall(unix.SYS_RT_SIGSUSPEND, uintptr(addressOf(new(uint64))), 8, 0)
}

func refuse(call, verdict uint32) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: verdict},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		panic(errno)
	}
}

// overlayWorkload puts overlayfs where filesWorkload works, for this thread alone.
func overlayWorkload() {
	succeed(unix.Unshare(unix.CLONE_NEWNS))
	succeed(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	succeed(unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, ""))
	succeed(unix.Chdir("/dev/shm"))
	for _, layer := range []string{"lower", "upper", "work"} {
		succeed(unix.Mkdir(layer, 0o700))
	}
	succeed(unix.Mount("overlay", "/dev/shm", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"))
}

// unnamedWorkload opens a file that the file system opens itself, as FUSE and NFS do with new ones.
func unnamedWorkload() {
	succeed(unix.Close(must(unix.Open("/dev/shm", unix.O_TMPFILE|unix.O_RDWR, 0o600))))
}

func filesWorkload() {
	folder := fmt.Sprint("/dev/shm/tools-", os.Getpid())
	succeed(unix.Mkdir(folder, 0o700))
	for range 3 {
		fd := must(unix.Open(folder+"/a", unix.O_CREAT|unix.O_RDWR, 0o600))
		must(unix.Write(fd, []byte("x")))
		must(unix.Writev(fd, [][]byte{[]byte("y")}))
		must(unix.Pread(fd, make([]byte, 1), 0))
		succeed(unix.Fsync(fd))
		succeed(unix.Close(fd))
		succeed(unix.Rename(folder+"/a", folder+"/b"))
		succeed(unix.Unlink(folder + "/b"))
	}
	succeed(unix.Rmdir(folder))
}

func diskWorkload() {
	aligned := must(unix.Mmap(-1, 0, 8192, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	fd := must(unix.Open(toolDisk, unix.O_RDWR|unix.O_DIRECT, 0))
	for range 5 {
		must(unix.Pwrite(fd, aligned, 16*512))
	}
	for range 3 {
		must(unix.Pread(fd, aligned[:4096], 80*512))
	}
}

// largeWriteWorkload writes more than fits in one request.
func largeWriteWorkload() {
	aligned := must(unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	must(unix.Pwrite(must(unix.Open(toolDisk, unix.O_RDWR|unix.O_DIRECT, 0)), aligned, 0))
}

func tcpSocket(family, protocol int) int {
	return must(unix.Socket(family, unix.SOCK_STREAM, protocol))
}

func loopback(family, port int) unix.Sockaddr {
	if family == unix.AF_INET6 {
		return &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}
	}
	return &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}
}

func connectedPair(family, protocol int) (client, server int) {
	listener, client := tcpSocket(family, protocol), tcpSocket(family, protocol)
	succeed(unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	succeed(unix.Bind(listener, loopback(family, toolPort)))
	succeed(unix.Listen(listener, 1))
	succeed(unix.Connect(client, loopback(family, toolPort)))
	server, _, err := unix.Accept(listener)
	succeed(err)
	succeed(unix.Close(listener))
	return client, server
}

func transfer(from, to, size int) {
	must(unix.Write(from, make([]byte, size)))
	_, _, err := unix.Recvfrom(to, make([]byte, size), unix.MSG_WAITALL)
	succeed(err)
}

func connectWorkload() {
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		client, server := connectedPair(family, unix.IPPROTO_TCP)
		transfer(client, server, 1000)
		transfer(server, client, 30)
		succeed(unix.Close(client))
		must(unix.Read(server, make([]byte, 1)))
		succeed(unix.Close(server))
	}
	_ = unix.Connect(tcpSocket(unix.AF_INET, unix.IPPROTO_TCP), loopback(unix.AF_INET, closedPort))
	time.Sleep(100 * time.Millisecond) // the last ACK may be left to a kernel thread
}

// floodWorkload sends packets over loopback to its own socket until it is killed.
func floodWorkload() {
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	succeed(unix.Bind(socket, loopback(unix.AF_INET, 0)))
	for self := must(unix.Getsockname(socket)); ; {
		_ = unix.Sendto(socket, []byte("x"), 0, self)
	}
}

func ownNetwork() {
	succeed(unix.Unshare(unix.CLONE_NEWNET))
	request := must(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP)
	succeed(unix.IoctlIfreq(tcpSocket(unix.AF_INET, unix.IPPROTO_TCP), unix.SIOCSIFFLAGS, request))
}

func setLoopbackAddress(address ...byte) {
	request := must(unix.NewIfreq("lo"))
	succeed(request.SetInet4Addr(address))
	succeed(unix.IoctlIfreq(tcpSocket(unix.AF_INET, unix.IPPROTO_TCP), unix.SIOCSIFADDR, request))
}

// outageWorkload writes while there is no route, so the first attempt never leaves the machine. It ends with a reset.
func outageWorkload() {
	ownNetwork()
	client, server := connectedPair(unix.AF_INET, unix.IPPROTO_TCP)
	setLoopbackAddress(0, 0, 0, 0)
	must(unix.Write(client, make([]byte, 700)))
	setLoopbackAddress(127, 0, 0, 1)
	must(unix.Read(server, make([]byte, 1)))
	succeed(unix.Close(server))
	_, _ = unix.Read(client, make([]byte, 1))
}

// fastOpenWorkload has a server answer and close before the handshake is over.
func fastOpenWorkload() {
	ownNetwork()
	const withoutCookiesOrOptions = "0x607"
	succeed(os.WriteFile("/proc/sys/net/ipv4/tcp_fastopen", []byte(withoutCookiesOrOptions), 0))
	listener, client := tcpSocket(unix.AF_INET, unix.IPPROTO_TCP), tcpSocket(unix.AF_INET, unix.IPPROTO_TCP)
	succeed(unix.Bind(listener, loopback(unix.AF_INET, toolPort)))
	succeed(unix.Listen(listener, 1))
	succeed(unix.SetsockoptSockFprog(client, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll))
	succeed(unix.Sendto(client, make([]byte, 40), unix.MSG_FASTOPEN|unix.MSG_DONTWAIT, loopback(unix.AF_INET, toolPort)))
	server, _, err := unix.Accept(listener)
	succeed(err)
	must(unix.Write(server, make([]byte, 9)))
	succeed(unix.Close(server)) // with unread data, so at once
}

var dropAll = &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}

// pair is what the workload of that name connected.
var pair struct{ client, server int }

// retransmitWorkload reports the kernel's own count on standard error.
func retransmitWorkload() {
	client, server := pair.client, pair.server
	succeed(unix.SetsockoptSockFprog(server, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll))
	must(unix.Write(client, []byte("x")))
	retransmitted := func() uint32 { return must(unix.GetsockoptTCPInfo(client, unix.SOL_TCP, unix.TCP_INFO)).Total_retrans }
	for retransmitted() == 0 {
		time.Sleep(20 * time.Millisecond)
	}
	succeed(unix.SetsockoptInt(server, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0))
	must(unix.Read(server, make([]byte, 1)))
	transfer(server, client, 1) // this carries the ACK
	fmt.Fprint(os.Stderr, retransmitted())
}

func capabilityWorkload() {
	succeed(unix.Chroot("/"))
	header, none := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	succeed(unix.Capset(&header, &none[0]))
	_ = unix.Chroot("/")
}

func blockSignals() {
	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	succeed(unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil))
}

func renameThread(name string) {
	succeed(unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(must(unix.BytePtrFromString(name)))), 0, 0, 0))
}

//go:noinline
func sleepWorkload() {
	for range 10 {
		for pause := unix.NsecToTimespec(20e6); unix.Nanosleep(&pause, &pause) != nil; {
		}
	}
}

// spinWorkload uses a known amount of CPU time, however busy the machine is.
//
//go:noinline
func spinWorkload() {
	var start, now unix.Timespec
	succeed(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &start))
	for sum := 0; now.Nano()-start.Nano() < 300e6; runtime.KeepAlive(sum) {
		for i := range 1000000 {
			sum += i
		}
		succeed(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	}
}

func touchPages(count int) {
	size := os.Getpagesize()
	memory := must(unix.Mmap(-1, 0, count*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // it fails where there are none
	for i := range count {
		memory[i*size] = 1
	}
}
