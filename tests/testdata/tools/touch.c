// Has 300 page faults in one function, which is optimised so that it uses no stack.
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noipa, optimize("O1"))) static void touch(volatile char *memory, long page) {
	for (int i = 0; i < 300; i++)
		memory[i * page] = 1;
}

int main(void) {
	long page = getpagesize();
	char *memory = mmap(0, 300 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, 300 * page, MADV_NOHUGEPAGE);
	touch(memory, page);
	return 0;
}
