// Makes system calls whose text is known.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];

static void write_a_byte(int signal) { write(ends[1], "s", 1); }

// Text in a page that the process has yet to touch.
static char *untouched(const char *text)
{
	int file = memfd_create("text", 0);
	write(file, text, strlen(text) + 1);
	char *mapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0);
	close(file);
	return mapped;
}

static void files(void)
{
	char buffer[64], long_path[3001] = {0};
	struct stat status;
	int null = open("/dev/null", O_WRONLY | O_CREAT | O_CLOEXEC, 0640);
	write(null, "a\n\"\033[31m\0001\377", 11);
	write(null, "0123456789012345678901234567890123456789", 40);
	syscall(SYS_fstat, null, &status);
	close(null);
	open(untouched("/nonesuch/untouched"), O_RDONLY);
	open(memset(long_path, '/', 3000), O_RDWR);
	syscall(SYS_openat, AT_FDCWD, 8, O_RDONLY);
	pipe2(ends, O_CLOEXEC);
	writev(ends[1], (struct iovec[]){{"ab", 2}, {"cde", 3}}, 2);
	readv(ends[0], (struct iovec[]){{buffer, 4}, {buffer + 4, 60}}, 2);
	syscall(1000, 1, 2, 3, 4, 5, 6);
}

static void sockets(void)
{
	char buffer[8];
	int pair[2];
	struct sockaddr_in address = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
	socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, pair);
	bind(-1, (void *)&address, sizeof(address));
	sendmsg(pair[0], &(struct msghdr){.msg_iov = &(struct iovec){"datagram!", 9}, .msg_iovlen = 1}, MSG_NOSIGNAL);
	fd_set both = {{1 << pair[0] | 1 << pair[1]}};
	syscall(SYS_pselect6, 7, &both, NULL, NULL, NULL, NULL);
	syscall(SYS_ppoll, (struct pollfd[]){{pair[0], POLLIN, POLLERR}, {pair[1], POLLIN}}, 2, NULL, NULL, 8);
	recv(pair[1], buffer, 4, MSG_TRUNC);
}

// The signal is pending as the wait begins, so it interrupts it.
static void interrupted(void)
{
	sigset_t set;
	char byte;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGUSR1, write_a_byte);
	raise(SIGUSR1);
	sigemptyset(&set);
	sigsuspend(&set);
	read(ends[0], &byte, 1);
}

static void *exec(void *unused)
{
	execve(untouched("/bin/true"), (char *[]){"true", untouched("two words"), NULL}, NULL);
	return NULL;
}

// A thread that is not the first execs, and takes the first one's id.
static void children(void)
{
	int status;
	pthread_t thread;
	if (fork() == 0) {
		pthread_create(&thread, NULL, exec, NULL);
		for (;;)
			pause();
	}
	wait(&status);
}

static void refused(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chdir, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
	chdir("/refused");
}

int main(void)
{
	closefrom(3);
	files();
	sockets();
	interrupted();
	children();
	refused();
	return 3;
}
