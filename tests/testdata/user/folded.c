volatile int sink;

static __attribute__((noinline)) void apples(int n) { sink += n * 3; }
static __attribute__((noinline)) void pears(int n) { sink += n * 3; }

__attribute__((noinline)) void plums(int n) { sink -= n; }
void prunes(int n) __attribute__((alias("plums")));

int main(void) {
    apples(sink);
    pears(sink);
    plums(1);
    prunes(2);
    return 0;
}
