// An i386 program for the tools to watch. It needs no 32-bit C library.
#include <asm/unistd_32.h>

enum { SOCKET = 1, BIND, CONNECT, LISTEN, ACCEPT, ACCEPT4 = 18, AT_FDCWD = -100 };

static long call(long number, long a, long b, long c, long d)
{
	long result;
	asm volatile("int $0x80" : "=a"(result) : "a"(number), "b"(a), "c"(b), "d"(c), "S"(d), "D"(0) : "memory");
	return result;
}

static long socket_call(long which, long a, long b, long c)
{
	long arguments[] = {a, b, c, 0};
	return call(__NR_socketcall, which, (long)arguments, 0, 0);
}

static void accept_three_ways(void)
{
	unsigned char address[16] = {2, 0, 0, 0, 127, 0, 0, 1};
	long size = sizeof(address), listener = socket_call(SOCKET, 2, 1, 0);
	socket_call(BIND, listener, (long)address, size);
	socket_call(LISTEN, listener, 3, 0);
	call(__NR_getsockname, listener, (long)address, (long)&size, 0);
	for (int i = 0; i < 3; i++)
		socket_call(CONNECT, socket_call(SOCKET, 2, 1, 0), (long)address, size);
	socket_call(ACCEPT, listener, 0, 0);
	socket_call(ACCEPT4, listener, 0, 0);
	call(__NR_accept4, listener, 0, 0, 0);
}

void _start(void)
{
	char status[256];
	long fd = call(__NR_open, (long)"/dev/zero", 2, 0, 0);
	long vector[] = {(long)status, 1};
	call(__NR_openat, AT_FDCWD, (long)"/nonesuch", 1, 0);
	call(__NR_readv, fd, (long)vector, 1, 0);
	call(__NR_writev, fd, (long)vector, 1, 0);
	call(__NR_fsync, fd, 0, 0, 0);
	call(__NR_stat64, (long)"/dev/zero", (long)status, 0, 0);
	call(__NR_fstatat64, AT_FDCWD, (long)"/nonesuch", (long)status, 0);
	call(__NR_kill, -(1 << 30), 1, 0, 0);
	call(__NR_tgkill, 1 << 30, 1 << 30, 15, 0);
	accept_three_ways();

	const char *words[] = {"nonesuch", 0};
	call(__NR_execve, (long)"/nonesuch", (long)words, 0, 0);
	call(__NR_exit, 0, 0, 0, 0);
}
