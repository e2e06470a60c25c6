// Each function that is named in the arguments leaves a known amount allocated.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <new>

static void *volatile kept;
static volatile size_t too_much = ~0ul / 4;
static char *self;

// 1001 + 1002 + ... + 1010 bytes, in 10 blocks.
extern "C" void family()
{
	void *aligned;
	kept = malloc(1001);
	kept = calloc(2, 501);
	kept = realloc(nullptr, 1003);
	kept = reallocarray(malloc(1), 4, 251);
	posix_memalign(&aligned, 8, 1005);
	posix_memalign(&aligned, 256, 1006);
	kept = aligned_alloc(16, 1007);
	kept = memalign(64, 1008);
	kept = valloc(1009);
	kept = realloc(realloc(malloc(5), 1 << 20), 1010);
}

// 77 bytes in 1 block.
extern "C" void failures()
{
	void *block = malloc(77), *aligned = block;
	kept = realloc(block, too_much);
	kept = reallocarray(block, too_much, too_much);
	kept = malloc(too_much);
	kept = calloc(too_much, 9);
	posix_memalign(&aligned, 3, 100);
	kept = realloc(malloc(55), 0);
	free(nullptr);
}

struct alignas(128) Wide {
	char bytes[128];
};

// 4 + 30 + 128 + 8 bytes, in 4 blocks.
extern "C" void objects()
{
	try {
		kept = new char[too_much];
	} catch (std::bad_alloc &) {
	}
	kept = new int;
	kept = new char[30];
	kept = new Wide;
	kept = new (std::nothrow) long;
	delete new int;
	delete[] new Wide[3];
}

// Threads free what others have allocated, so addresses pass between them all the time. One block of 48 bytes is left.
static std::atomic<void *> passed;

extern "C" void *pass_on(void *)
{
	for (int i = 0; i < 5000; i++)
		free(passed.exchange(realloc(malloc(2000), 48)));
	return nullptr;
}

static void threads()
{
	pthread_t all[4];
	for (auto &each : all)
		pthread_create(&each, nullptr, pass_on, nullptr);
	for (auto &each : all)
		pthread_join(each, nullptr);
}

extern "C" void *in_parent() { return malloc(300); }
extern "C" void *in_child() { return malloc(400); }
extern "C" void *before_exec() { return malloc(500); }

// The child frees its copy of the parent's block, and gets the same addresses as the parent.
static void processes()
{
	void *block = in_parent();
	if (fork() == 0) {
		free(block);
		in_child();
		_exit(0);
	}
	free(in_child());
	if (fork() == 0) {
		before_exec();
		execl(self, self, "failures", nullptr);
	}
	block = before_exec();
	if (vfork() == 0) {
		free(block);
		_exit(0);
	}
	while (wait(nullptr) > 0)
		;
}

extern "C" void many(int count)
{
	while (count--)
		kept = malloc(24);
}

static void pause_for_benchmark()
{
	FILE *file = fopen(getenv("PAUSED_PID_FILE"), "w");
	fprintf(file, "%d", getpid());
	fclose(file);
	raise(SIGSTOP);
}

int main(int, char **words)
{
	for (self = *words++; *words; words++) {
		if (!strcmp(*words, "family"))
			family();
		if (!strcmp(*words, "failures"))
			failures();
		if (!strcmp(*words, "objects"))
			objects();
		if (!strcmp(*words, "threads"))
			threads();
		if (!strcmp(*words, "processes"))
			processes();
		if (!strcmp(*words, "pause"))
			pause_for_benchmark();
		many(atoi(*words));
	}
}
