// Each case calls getsid(TAG) from a known stack. It is built optimised, without frame pointers.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
volatile long sink;

KEPT void mark(int tag) { sink += getsid(tag); }

KEPT int compare(const void *a, const void *b) { mark(1); return 0; }
KEPT void sorts(void) { int v[2] = {0}; qsort(v, 2, sizeof *v, compare); sink++; }

KEPT void handler(int signal) { mark(2); sink++; }
KEPT void raises(int flags) {
	static char other[1 << 16];
	sigaltstack(&(stack_t){.ss_sp = other, .ss_size = sizeof other}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
	raise(SIGUSR1);
	sink++;
}

KEPT void *in_thread(void *unused) { mark(3); return NULL; }
KEPT void starts_a_thread(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
}

KEPT void descends(int levels) { levels ? descends(levels - 1) : mark(4); sink++; }

KEPT void use(void *memory) { mark(5); sink++; }
KEPT void realigns(int size) { _Alignas(64) char aligned[64]; use(aligned); use(alloca(size)); sink++; }

// The script puts a uprobe on each of its instructions.
KEPT long stepped(long n) { long before = sink; mark(6); return before + n + sink; }

KEPT void under_probe(void) { mark(7); sink++; }
KEPT void return_probed(void) { under_probe(); sink++; }

static long number_in(const char *path, const char *format) {
	long n = -1;
	FILE *file = fopen(path, "r");
	return file && fscanf(file, format, &n) == 1 ? n : -1;
}

// It asks the kernel for its own kind of return probe, which replaces the return address.
KEPT void probes_a_return(void) {
	Dl_info self;
	dladdr(return_probed, &self);
	struct perf_event_attr probe = {
		.size = sizeof probe,
		.type = number_in("/sys/bus/event_source/devices/uprobe/type", "%ld"),
		.config = 1 << number_in("/sys/bus/event_source/devices/uprobe/format/retprobe", "config:%ld"),
		.uprobe_path = (long)"/proc/self/exe",
		.probe_offset = (char *)return_probed - (char *)self.dli_fbase,
	};
	if (syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) < 0)
		exit(1);
	return_probed();
	sink++;
}

// The vDSO has no answer for this clock, and makes the system call itself.
KEPT void asks_the_vdso(void) { struct timespec now; sink += clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now); }

KEPT void in_plugin(void) { mark(8); sink++; }
KEPT void opens(const char *path) {
	void (*enter)(void (*)(void)) = dlsym(dlopen(path, RTLD_LAZY), "enter");
	for (int i = 0; i < 100; i++)
		enter(in_plugin);
}

// It puts the address of data where its return address was.
KEPT void smashes(void) {
	((volatile void *volatile *)__builtin_frame_address(0))[1] = &sink;
	mark(9);
	_exit(0);
}

// This calls mark(10). It has no unwind information, and data in the frame pointer.
void undescribed(void);
__asm__(".text\n.type undescribed, %function\nundescribed:\n"
#ifdef __x86_64__
	"push %rbp; lea sink(%rip), %rbp; mov $10, %edi; call mark; pop %rbp; ret\n"
#else
	"stp x29, x30, [sp, -16]!; mov x29, 8; mov w0, 10; bl mark; ldp x29, x30, [sp], 16; ret\n"
#endif
	".size undescribed, . - undescribed");

// This code calls its argument, and keeps a frame pointer as a JIT compiler's does.
KEPT void from_generated(void) { mark(11); sink++; }
KEPT void generates(void) {
#ifdef __x86_64__
	unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
	sink += (long)__builtin_frame_address(0); // only a frame record leads on from generated code
	unsigned code[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
#endif
	char *at = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(at, code, sizeof code);
	__builtin___clear_cache(at, at + sizeof code);
	((void (*)(void (*)(void)))at)(from_generated);
	sink++;
}

// It reaches mark by 2^levels different stacks.
KEPT void branches(int levels) {
	if (!levels)
		return mark(12);
	branches(levels - 1);
	sink++;
	branches(levels - 1);
	sink++;
}

int main(int argc, char **argv) {
	const char *name = argv[1];
	int n = argc > 2 ? atoi(argv[2]) : 0;
	if (!strcmp(name, "touch")) usleep(50000), utimensat(AT_FDCWD, argv[0], NULL, 0), sorts();
	if (!strcmp(name, "sort")) sorts();
	if (!strcmp(name, "signal")) raises(n ? SA_ONSTACK : 0);
	if (!strcmp(name, "thread")) starts_a_thread();
	if (!strcmp(name, "descend")) descends(n);
	if (!strcmp(name, "realign")) realigns(argc * 16);
	if (!strcmp(name, "step")) stepped(n);
	if (!strcmp(name, "uretprobe")) probes_a_return();
	if (!strcmp(name, "vdso")) asks_the_vdso();
	if (!strcmp(name, "open")) opens(argv[2]);
	if (!strcmp(name, "smash")) smashes();
	if (!strcmp(name, "undescribed")) undescribed();
	if (!strcmp(name, "generate")) generates();
	if (!strcmp(name, "branch")) branches(n);
	sink++;
	return 0;
}
