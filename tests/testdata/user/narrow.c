// A 32-bit program that needs no 32-bit C library.
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define TRACED __attribute__((noipa))
volatile unsigned short narrow_step_semaphore __attribute__((section(".probes")));
struct point { int x, y; };
struct link { struct link *next; int value; };
int total = 7;

TRACED int add(int a, int b) { return a + b; }
TRACED int relay(int a, int b) { return add(b, a); }
TRACED void empty(int a) {}
TRACED long long wide(long long n, const char *text, struct point *p, struct link *l) { return n + text[0] + p->x + l->value; }

void _start(void) {
	char text[] = "A text";
	struct point p = {2, 3};
	struct link l = {0, 4};
	int sum = add(3, -4) + relay(5, 6);
	empty(sum);
	wide(1LL << 40, text, &p, &l);
	if (narrow_step_semaphore)
		STAP_PROBE3(narrow, step, sum, p.y, total);
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
