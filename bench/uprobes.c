// Calls one function as often as it is told to: malloc, or one that starts with endbr64.
#include <stdlib.h>
#include <string.h>

__attribute__((noipa)) long helper(long n) { return n; }
__attribute__((noipa)) long guarded(long n) { return helper(n) + n; }

int main(int argc, char **argv) {
	void *(*volatile allocate)(size_t) = malloc;
	int allocates = strcmp(argv[1], "malloc") == 0;
	for (long calls = atol(argv[2]); calls > 0; calls--)
		if (allocates)
			free(allocate(16));
		else
			guarded(calls);
	return 0;
}
