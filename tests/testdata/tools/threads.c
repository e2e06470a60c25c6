// Starts three threads through the C library, one without it, and a process.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static void *worker(void *argument) { return argument; }
static int bare(void *argument) { return 0; }

int main(void) {
	static char stack[65536];
	pthread_t thread;
	for (int i = 0; i < 3; i++) {
		pthread_create(&thread, NULL, worker, NULL);
		pthread_join(thread, NULL);
	}
	if (fork())
		clone(bare, stack + sizeof stack, CLONE_VM | CLONE_SIGHAND | CLONE_THREAD, NULL);
	return 0;
}
