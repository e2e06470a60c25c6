package systrace

// signatures gives the kinds of each call's arguments. A kind that ends in ">" is written by the call.
// One that needs a length takes it from the next argument, or from the result if the call writes it.
const signatures = `
fork vfork getpid getppid gettid getuid geteuid getgid getegid getpgrp setsid sync pause:
sched_yield munlockall vhangup inotify_init rt_sigreturn sigreturn restart_syscall:
exit exit_group close dup fsync fdatasync fchdir syncfs getpgid getsid epoll_create nice: int
setuid setgid setfsuid setfsgid timer_delete timer_getoverrun pkey_free iopl eventfd: int
sched_getscheduler: int
sched_get_priority_max sched_get_priority_min: policy
alarm: uint
dup2 listen setpgid setreuid setregid ioprio_get pidfd_open inotify_rm_watch process_mrelease: int int
setresuid setresgid fchown ioprio_set pidfd_getfd: int int int
getresuid getresgid getcpu: int_at> int_at> int_at>
dup3: int int fd_flags
close_range: uint uint hex

read: int data> ulong
write: int data ulong
pread64: int data> ulong offset
pwrite64: int data ulong offset
readv: int vector> int
writev: int vector int
vmsplice: int vector ulong hex
preadv: int vector> int offset
pwritev: int vector int offset
preadv2: int vector> int offset unused rw_flags
pwritev2: int vector int offset unused rw_flags
lseek: int long whence
sendfile: int int pointer ulong
splice copy_file_range: int pointer int pointer ulong hex
tee: int int ulong hex
readahead: int offset ulong
fadvise64: int offset offset file_advice
fallocate: int hex offset offset
sync_file_range: int offset offset hex
ftruncate: int long
truncate: path long
flock: int lock
fcntl: int fcntl fcntl_argument
ioctl: int ioctl pointer
getdents getdents64: int pointer uint
pipe: fd_pair>
pipe2: fd_pair> fd_flags

open: path open_flags new_mode
openat: dirfd path open_flags new_mode
openat2: dirfd path open_how ulong
creat mkdir chmod: path mode
mkdirat fchmodat: dirfd path mode
fchmodat2: dirfd path mode at_flags
fchmod: int mode
umask: mode
mknod: path file_mode hex
mknodat: dirfd path file_mode hex
chdir chroot rmdir unlink acct swapoff uselib mq_unlink: path
unlinkat: dirfd path unlink_flags
rename link symlink pivot_root: path path
renameat: dirfd path dirfd path
renameat2: dirfd path dirfd path rename_flags
linkat: dirfd path dirfd path at_flags
symlinkat: path dirfd path
readlink: path link> ulong
readlinkat: dirfd path link> ulong
getcwd: path> ulong
chown lchown: path int int
fchownat: dirfd path int int at_flags
access: path access
faccessat: dirfd path access
faccessat2: dirfd path access access_flags
stat lstat: path stat>
fstat: int stat>
newfstatat: dirfd path stat> at_flags
statx: dirfd path at_flags statx_mask statx>
statfs: path statfs>
fstatfs: int statfs>
ustat: hex pointer
utime utimes: path pointer
futimesat: dirfd path pointer
utimensat: dirfd path two_times at_flags
getxattr lgetxattr: path path data> ulong
fgetxattr: int path data> ulong
setxattr lsetxattr: path path data ulong hex
fsetxattr: int path data ulong hex
listxattr llistxattr: path data> ulong
flistxattr: int data> ulong
removexattr lremovexattr: path path
fremovexattr: int path
getxattrat setxattrat: dirfd path at_flags path pointer ulong
listxattrat: dirfd path at_flags data> ulong
removexattrat: dirfd path at_flags path
file_getattr file_setattr: dirfd path pointer ulong at_flags
name_to_handle_at: dirfd path pointer pointer at_flags
open_by_handle_at: dirfd pointer open_flags
memfd_create: path memfd_flags
memfd_secret userfaultfd inotify_init1 epoll_create1: fd_flags
inotify_add_watch: int path hex
fanotify_init pkey_alloc: hex hex
fanotify_mark: int hex wide_hex dirfd path
cachestat: int pointer pointer hex

mount: path path path mount_flags path
umount2: path umount_flags
swapon fsopen delete_module: path hex
fsconfig: int fsconfig path path int
fsmount: int hex hex
fspick open_tree: dirfd path hex
open_tree_attr mount_setattr: dirfd path hex pointer ulong
move_mount: dirfd path dirfd path hex
statmount listmount: pointer pointer ulong hex
quotactl: hex path int pointer
quotactl_fd: int hex int pointer

brk set_tid_address io_destroy shmdt times adjtimex time sysinfo set_thread_area get_thread_area: pointer
mmap: pointer ulong protection map_flags int hex
munmap mlock munlock set_robust_list: pointer ulong
mprotect: pointer ulong protection
pkey_mprotect: pointer ulong protection int
mremap: pointer ulong ulong remap_flags pointer
madvise: pointer ulong advice
msync mlock2 mseal map_shadow_stack: pointer ulong hex
mincore: pointer ulong pointer
mlockall personality: hex
mbind: pointer ulong int pointer ulong hex
get_mempolicy: pointer pointer ulong pointer hex
set_mempolicy modify_ldt: int pointer ulong
set_mempolicy_home_node: pointer ulong ulong hex
migrate_pages: int ulong pointer pointer
move_pages: int ulong pointer pointer pointer hex
remap_file_pages: pointer ulong protection ulong hex
membarrier: int hex int
process_madvise: int pointer ulong advice hex
process_vm_readv process_vm_writev: int pointer ulong pointer ulong hex

execve: path strings pointer
execveat: dirfd path strings pointer at_flags
clone: clone_flags pointer pointer pointer pointer
clone3: clone_args ulong
unshare: unshare_flags
setns: int unshare_flags
wait4: int wait_status> wait_flags rusage>
waitid: id_type int pointer waitid_flags rusage>
getrusage: int rusage>
getrlimit: resource rlimit>
setrlimit: resource rlimit
prlimit64: int resource rlimit64 rlimit64>
prctl: prctl hex hex hex hex
arch_prctl: arch_prctl pointer
getgroups setgroups sched_getparam sched_setparam clock_adjtime getitimer timer_gettime: int pointer
timerfd_gettime mq_notify: int pointer
capget capset sigaltstack settimeofday: pointer pointer
getpriority: int int
setpriority: int int int
sched_setscheduler: int policy pointer
sched_getaffinity sched_setaffinity: int ulong pointer
sched_getattr: int pointer uint hex
sched_setattr: int pointer hex
sched_rr_get_interval: int timespec>
get_robust_list setitimer mq_getsetattr timer_create: int pointer pointer
rseq: pointer hex hex hex
ptrace: long int pointer pointer
kcmp: int int int hex hex
seccomp: uint hex pointer
futex: pointer futex futex_value futex_timeout futex_address futex_last
futex_waitv: pointer uint hex timespec clock
futex_wait: pointer ulong hex hex timespec clock
futex_wake: pointer hex int hex
futex_requeue: pointer hex int int
uname: utsname>
sethostname setdomainname: data ulong
getrandom: data> ulong random_flags
syslog: int pointer int
reboot: hex hex hex pointer
ioperm: hex hex int
init_module: pointer ulong path
finit_module: int path hex
kexec_load: hex ulong pointer hex
kexec_file_load: int int ulong path hex
bpf: bpf pointer uint
perf_event_open: pointer int int int hex
add_key: path path pointer ulong int
request_key: path path pointer int
keyctl: int hex hex hex hex
landlock_create_ruleset lsm_list_modules: pointer hex hex
landlock_add_rule: int int pointer hex
landlock_restrict_self: int hex
lsm_get_self_attr lsm_set_self_attr: uint pointer hex hex

kill tkill: int signal
tgkill: int int signal
pidfd_send_signal: int signal pointer hex
rt_sigqueueinfo: int signal pointer
rt_tgsigqueueinfo: int int signal pointer
rt_sigaction: signal sigaction sigaction> ulong
rt_sigprocmask: mask_change sigset sigset> ulong
rt_sigpending: sigset> ulong
rt_sigsuspend: sigset ulong
rt_sigtimedwait: sigset pointer timespec ulong
signalfd: int sigset ulong
signalfd4: int sigset ulong fd_flags

nanosleep: timespec pointer
clock_nanosleep: clock timer_flags timespec pointer
clock_gettime clock_getres: clock timespec>
clock_settime: clock timespec
gettimeofday: timeval> pointer
timer_settime timerfd_settime: int timer_flags two_times pointer
timerfd_create: clock fd_flags
eventfd2: uint fd_flags
poll: pollfds uint int
ppoll: pollfds uint timespec sigset ulong
select: int fd_set fd_set fd_set timeval
pselect6: int fd_set fd_set fd_set timespec pointer
epoll_ctl: int epoll_op int epoll_event
epoll_wait: int epoll_events> int int
epoll_pwait: int epoll_events> int int sigset ulong
epoll_pwait2: int epoll_events> int timespec sigset ulong
io_setup io_uring_setup: uint pointer
io_submit: pointer long pointer
io_cancel: pointer pointer pointer
io_getevents: pointer long long pointer timespec
io_pgetevents: pointer long long pointer timespec pointer
io_uring_enter: int uint uint hex pointer ulong
io_uring_register: int uint pointer uint

socket: family socket_type protocol
socketpair: family socket_type protocol fd_pair>
bind connect: int sockaddr int
accept getsockname getpeername: int sockaddr> int_at>
accept4: int sockaddr> int_at> socket_flags
shutdown: int shutdown
sendto: int data ulong message_flags sockaddr int
recvfrom: int data> ulong message_flags sockaddr> int_at>
sendmsg: int message message_flags
recvmsg: int message> message_flags
sendmmsg: int pointer uint message_flags
recvmmsg: int pointer uint message_flags timespec
setsockopt: int level option option_value int
getsockopt: int level option option_value> int_at>

shmget: hex ulong hex
shmat: int pointer hex
shmctl msgctl: int int pointer
semget: hex int hex
semop: int pointer uint
semtimedop: int pointer uint timespec
semctl: int int int hex
msgget: hex hex
msgsnd: int pointer ulong hex
msgrcv: int pointer ulong long hex
mq_open: path open_flags new_mode pointer
mq_timedsend: int data ulong uint timespec
mq_timedreceive: int data> ulong pointer timespec
`

// signatures32 has the 32-bit calls whose arguments are not those of the native call that does their work.
// Any other that takes a 64-bit number has it in two registers, and shows raw.
const signatures32 = `
mmap select: pointer
mmap2: pointer ulong protection map_flags int hex
_llseek: int ulong ulong pointer whence
truncate64: path hex hex hex
ftruncate64: int hex hex hex
statfs64: path ulong pointer
fstatfs64: int ulong pointer
waitpid: int wait_status> wait_flags
umount: path
send: int data ulong message_flags
recv: int data> ulong message_flags
signal: signal pointer
sigaction: signal pointer pointer
sigprocmask: mask_change pointer pointer
sigpending olduname oldolduname: pointer
sigsuspend: hex hex hex
socketcall: socket_call pointer
`
