void sink(long);
struct pair { long a, b; };
struct triple { long a, b, c; };

static __attribute__((noinline)) long loses_result(long a, long b) { sink(a); sink(b); return a; }
static __attribute__((noinline)) void gets_a_member(struct pair *p) { long b = p->b; sink(b); sink(1); }
static __attribute__((noinline)) void loses_first(long unused, long used) { sink(used); sink(2); }

struct pair in_registers(long a) { return (struct pair){a, a}; }
struct triple in_memory(long a) { return (struct triple){a, a, a}; }

void entry(long x, long y, struct pair *p)
{
	loses_result(x, y), loses_result(y, x);
	gets_a_member(p), gets_a_member(p + 1);
	loses_first(x, y), loses_first(y, x);
}
