// Each mode calls getsid with a tag, from the kind of code that it is named for.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

volatile long sink;
long zeroed[100];
static const char greeting[] = "hello";

static inline __attribute__((always_inline)) void inner(long tag) {
	syscall(SYS_getsid, tag); // inner's line
	sink++;
}

static inline __attribute__((always_inline)) void middle(long tag) {
	inner(tag); // middle's line
	sink++;
}

__attribute__((noipa)) void outer(long tag) {
	middle(tag); // outer's line
	sink++;
}

__attribute__((noipa)) void point_at(unsigned long address) { sink = address; }

// Makes a function that keeps a frame record and calls its second argument.
static void generate(int names_it) {
#ifdef __x86_64__
	const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
	const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
	char *at = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[64];
	memcpy(at, code, sizeof code);
	__builtin___clear_cache(at, at + sizeof code);
	sprintf(name, "/tmp/perf-%d.map", getpid());
	FILE *map = names_it ? fopen(name, "wx") : NULL;
	if (map) {
		fprintf(map, "%lx 1000 replaced\nnonsense\n%#lx 0x%zx JS:*made at run time\r\n", (long)at, (long)at, sizeof code);
		fclose(map);
	}
	((void (*)(long, void (*)(long)))at)(2, outer);
}

int main(int count, char **words) {
	for (int i = 1; i < count; i++) {
		if (!strcmp(words[i], "inline")) outer(1);
		if (!strcmp(words[i], "generate")) generate(1);
		if (!strcmp(words[i], "unnamed")) generate(0);
		if (!strcmp(words[i], "wait")) getchar();
		if (!strcmp(words[i], "addresses")) {
			void *all[] = {(char *)outer + 1, &zeroed[99], (void *)greeting, getsid, stdout, malloc(1)};
			for (int j = 0; j < 6; j++) point_at((unsigned long)all[j]);
		}
	}
	return 0;
}
