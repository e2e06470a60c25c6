// A program with an allocator of its own, which needs no C library. Its memalign returns a part of a block from its malloc.
static char arena[4096];
static unsigned long used;

void *malloc(unsigned long size) { return arena + (used += size) - size; }
void free(void *block) {}

int posix_memalign(void **result, unsigned long alignment, unsigned long size)
{
	*result = (char *)malloc(size + alignment) + alignment;
	return 0;
}

// 100 + 30 bytes, in 2 blocks.
void leak(void)
{
	void *blocks[2] = {0, (void *)-1};
	malloc(100);
	free(malloc(200));
	posix_memalign(blocks, 16, 40);
	free(blocks[0]);
	posix_memalign(blocks, 16, 30);
}

void _start(void)
{
	leak();
	asm volatile("int $0x80" : : "a"(1), "b"(0));
}
