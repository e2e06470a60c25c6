// Functions for an optimiser to inline, unroll, split and clone. Each has the parameter n.
#include <stdio.h>

volatile long sink;
volatile int rounds = 37;
int shared;
const char *volatile last_label;

struct grid { short cells[2][3]; char names[2][4]; int cube[2][2][2]; };

int work(int n) { return sink += n; }
int (*volatile indirect)(int) = work;

static inline __attribute__((always_inline)) void forced(int n, const char *label) {
    sink += n;
    last_label = label;
}

static inline void branchy(int n) {
    if (n & 1)
        sink += n;
    else
        sink -= 2;
}

static inline void inner(int n) { sink ^= n; }

static inline void outer(int n) {
    inner(n + 1);
    sink += 3;
}

static inline void spin(int n) {
    do
        sink++;
    while (sink % 4 != 0);
    shared += n;
}

static inline void locked(int n) { __atomic_fetch_add(&shared, n, __ATOMIC_SEQ_CST); }

#define DEFINE(name) static inline void name(int n) { sink += n; sink *= 3; sink &= 0xffff; }
DEFINE(by_macro)

void split(int n) {
    if (__builtin_expect(n % 8 != 0, 1))
        return;
    for (int i = 0; i < rounds; i++)
        fprintf(stderr, "%.0s", n > i ? "a" : "b"), fflush(stderr), fflush(stdout);
    fprintf(stderr, "%.0s%.0s", "c", n ? "d" : "e");
}

static __attribute__((noinline)) void cloned(const int *unused, int n, int fixed) { sink += n * fixed; }

#define TWICE(x) do { sink += x; sink -= x; } while (0)

__attribute__((noinline)) long lines(int count, struct grid *grid) {
    static int visits = 40;
    long total = 0;
    visits++;
    for (int i = 0; i < count; i++) {
        int square = i * i;
        sink += square; // line: square
        total += sink & 1;
        if (i % 3 == 0) {
            long count = 100 + i;
            sink = count; // line: hidden
        }
        TWICE(i); // line: macro
    }
    // line: none
    sink += grid->cells[1][2] + visits; // line: last
    return total;
}

int main(void) {
    struct grid grid = {{{1, 2, 3}, {4, 5, 6}}, {"ab", "cd"}, {{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}};
    for (int i = 0; i < 100; i++)
        work(i);
    indirect(1000);
    forced(rounds, "first");
    forced(-5, "second");
    for (int i = 0; i < rounds; i++) {
        branchy(i);
        if (i % 5 == 0)
            outer(i); // line: call
        spin(i);
        locked(i);
        by_macro(i);
        split(i);
        cloned(&shared, i, 7);
    }
    inner(rounds);
    lines(rounds - 30, &grid);
    return 0;
}
