// Functions whose first instructions are out of the ordinary.
#include <stdio.h>
#include <string.h>
#include <time.h>

#define FUNCTION(name, code) __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":" code "\n.size " #name ",.-" #name)
FUNCTION(bump, "lock incl (%rdi); ret");
FUNCTION(guarded, "endbr64; push %rbp; mov %edi, %eax; pop %rbp; ret");
FUNCTION(count_down, "1: dec %edi; jne 1b; ret");
void bump(int *), count_down(int);
int guarded(int);

static int small(int n) { return n + 1; }
static int large(int n) { return n + 2; }
volatile int wants_large;
static int (*pick(void))(int) { return wants_large ? large : small; }
int picked(int) __attribute__((ifunc("pick")));

int main(void) {
	int n = 0;
	while (n < 10)
		bump(&n);
	count_down(5);
	size_t (*volatile length)(const char *) = strlen;
	char text[] = "a marked string";
	for (int i = 0; i < 3; i++)
		n += length(text) + picked(i);
	guarded(7);
	// Where the breakpoint is.
	const unsigned char *code = (const unsigned char *)guarded;
	for (int at = 0; at < 8; at++)
		if (code[at] == 0xcc)
			printf("%d\n", at);
	return 0;
}
