volatile long sink;
volatile int rounds = 5;

namespace shop {
template <class T> struct Box {
    T content;
    void add(T n) { sink += content + n; }
};
inline void sell(int n) { sink = n; }
__attribute__((noinline)) void sell(long n) { sink -= n; }
}

int main() {
    shop::Box<int> small{1};
    shop::Box<long> large{2};
    for (int i = 0; i < rounds; i++) {
        small.add(i);
        shop::sell(rounds + 1);
    }
    large.add(50);
    shop::sell(60L);
}
