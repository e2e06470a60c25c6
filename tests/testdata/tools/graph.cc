// Calls whose tree is known: through a pointer, recursive, by a tail call, and some that never return.
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#define KEPT extern "C" __attribute__((noipa))

static volatile int sink;
static jmp_buf back;

KEPT void leaf() { sink++; }
static void (*volatile pointer)() = leaf;

KEPT void recurse(int n)
{
	if (n)
		recurse(n - 1);
	sink++;
}

KEPT void tail() { recurse(0); }
KEPT void thrower() { throw 1; }
KEPT void jumper() { longjmp(back, 1); }
KEPT void quitter() { _exit(0); }

KEPT void copier() { sink = *(char *volatile)strdup((char *)back); } // strdup ends in a jump to memcpy

KEPT void root(int round)
{
	if (round == 0) {
		pointer();
		recurse(2);
		tail();
	} else if (round == 1) {
		try {
			thrower();
		} catch (int) {
		}
		leaf();
	} else if (round == 2) {
		jumper();
	} else {
		quitter();
	}
	sink++;
}

int main()
{
	copier();
	leaf();
	root(0);
	root(1);
	if (!setjmp(back))
		root(2);
	recurse(1);
	root(3);
}
