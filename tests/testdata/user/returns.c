// Functions that end in each way that a return probe has to follow. The first argument picks what to run.
#include <dlfcn.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define TRACED __attribute__((noinline, weak))
#else
#define TRACED __attribute__((noipa))
#endif

static volatile int sink;
static jmp_buf back;

TRACED void empty(void) {}
TRACED int inner(int x) { return x + 1; }
TRACED int middle(int x) { return inner(x + 10); }
TRACED int outer(int x) { return x < 0 ? -1 : middle(x * 2); }
TRACED int only_jumps(int x) { return inner(x); }
TRACED void to_empty(void) { empty(); }
TRACED int perhaps(int x) { return x > 5 ? inner(x) : x; }
TRACED long to_library(const char *text) { return strtol(text, 0, 10); }
TRACED size_t to_ifunc(const char *text) { return strlen(text); }
TRACED int by_pointer(int (*f)(int), int x) { return f ? f(x) : 7; }

int is_odd(int n);
TRACED int is_even(int n) { return n == 0 ? 1 : is_odd(n - 1); }
TRACED int is_odd(int n) { return n == 0 ? 0 : is_even(n - 1); }

TRACED int deep(int n)
{
	if (n == 0)
		return 0;
	int below = deep(n - 1);
	sink = below;
	return below + 1;
}

TRACED int by_table(int x)
{
	switch (x) {
	case 0: return sink * 3 + 10;
	case 1: return inner(x);
	case 2: sink = 0; return 12;
	case 3: return sink | 13;
	case 4: return sink ^ 14;
	case 5: return 15 - sink;
	}
	return -1;
}

__attribute__((cold, noinline)) static void rarely(void) { sink = 0; }

TRACED int with_cold_part(int x)
{
	if (x == 2) {
		rarely();
		return 200 + sink;
	}
	return x;
}

TRACED int may_jump(int x)
{
	if (x == 1)
		longjmp(back, 1);
	return x;
}

TRACED int to_may_jump(int x) { return may_jump(x); }

TRACED void *caller(void) { return __builtin_return_address(0); }
TRACED void *to_caller(void) { return caller(); }

static ucontext_t contexts[3];

TRACED int yields(int from)
{
	swapcontext(&contexts[from], &contexts[0]);
	return from;
}

static void coroutine(int number) { sink += yields(number); }

static int coroutines(void)
{
	static char stacks[3][65536];
	for (int i = 1; i < 3; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
		contexts[i].uc_link = &contexts[0];
		makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
	}
	for (int turn = 0; turn < 4; turn++)
		swapcontext(&contexts[0], &contexts[1 + turn % 2]);
	return sink != 3;
}

// One call site reaches may_jump by a tail call that never returns, and then directly.
static int jumps(void)
{
	static int (*volatile callees[])(int) = {to_may_jump, to_may_jump, may_jump, to_may_jump};
	for (volatile int i = 0; i < 4; i++)
		if (!setjmp(back))
			sink += callees[i](i);
	return sink != 5;
}

static int is_in_program(void *address)
{
	extern char __executable_start, etext;
	return (char *)address > &__executable_start && (char *)address < &etext;
}

static int allocates(void)
{
	for (int i = 0; i < 10; i++) {
		const char *volatile text = "ten bytes";
		char *volatile copy = strdup(text);
		char *volatile zeros = calloc(1, 4000);
		zeros = realloc(zeros, 8000);
		free(copy);
		free(zeros);
	}
	return 0;
}

#ifdef __x86_64__
int with_data(void), shares_code(int), jumps_inside(int), runs_on(int), unsized(int);

__asm__(".text\n"
	".type with_data, @function\nwith_data: movzbl 1f(%rip), %eax\n jmp 2f\n1: .byte 0xc3\n2: ret\n.size with_data, .-with_data\n"
	".type jumps_inside, @function\njumps_inside: lea 100(%rdi), %eax\n jmp 3f\n.size jumps_inside, .-jumps_inside\n"
	".type runs_on, @function\nruns_on: add $1000, %edi\n.size runs_on, .-runs_on\n"
	".type shares_code, @function\nshares_code: mov %edi, %eax\n3: add $1, %eax\n ret\n.size shares_code, .-shares_code\n"
	".type unsized, @function\nunsized: lea 2(%rdi), %eax\n ret\n.byte 0xc3\n");

static int assembly(void) { return with_data() != 0xc3 || shares_code(1) + jumps_inside(2) + runs_on(3) + unsized(4) != 1115; }
#else
static int assembly(void) { return 0; }
#endif

static int tails(void)
{
	int sum = outer(3) + inner(100) + outer(-4) + middle(1) + only_jumps(5) + perhaps(1) + perhaps(8);
	empty();
	to_empty();
	sum += to_library("42") + strtol("1", 0, 10) + to_ifunc("four") + by_pointer(inner, 1) + by_pointer(0, 0);
	sum += is_even(6) + is_odd(0);
	for (int i = 0; i < 7; i++)
		sum += by_table(i);
	for (int i = 1; i < 4; i++)
		sum += with_cold_part(i);
	return sum != 471;
}

int main(int argc, char **argv)
{
	switch (argv[1][0]) {
	case 't': return tails();
	case 'd': return deep(299) != 299;
	case 'l': return is_even(100) != 1;
	case 'c': return coroutines();
	case 'j': return jumps();
	case 'r': return !is_in_program(caller()) || !is_in_program(to_caller()) || !dlsym(RTLD_NEXT, "puts");
	case 'm': return allocates();
	case 'a': return assembly();
	}
	return 2;
}
