// What an object can ask of the kernel's symbols, and a struct_ops table of its own.

#define SEC(name) __attribute__((section(name), used))
#define KSYM __attribute__((section(".ksyms")))

static void *(*const per_cpu_ptr)(const void *variable, unsigned cpu) = (void *)153;

struct rq {
	int cpu;
} __attribute__((preserve_access_index));

extern const struct rq runqueues KSYM;
extern const int no_such_variable KSYM __attribute__((weak));
extern const int nor_this_one KSYM;
extern const struct rq bpf_prog_active KSYM;
extern const void schedule KSYM;

SEC("raw_tp")
int queue_cpu(long *ctx)
{
	struct rq *queue = per_cpu_ptr(&runqueues, ctx[0]);

	return queue ? queue->cpu : -1;
}

SEC("raw_tp") int optional(void *ctx) { return &no_such_variable ? 1 : 2; }
SEC("raw_tp") int missing(void *ctx) { return per_cpu_ptr(&nor_this_one, 0) != 0; }
SEC("raw_tp") int mistyped(void *ctx) { return per_cpu_ptr(&bpf_prog_active, 0) != 0; }
SEC("raw_tp") int untyped(void *ctx) { return (long)&schedule & 0xffffff; }

int inits;

SEC("struct_ops/count") void count(void *ctx) { inits++; }
SEC("struct_ops/ten") int ten(void *ctx) { return 10; }
SEC("struct_ops/nothing") void nothing(void *ctx) {}

struct tcp_congestion_ops {
	char name[16];
	void *init, *ssthresh, *undo_cwnd, *cong_avoid, *in_no_kernel;
	unsigned flags;
};

SEC(".struct_ops")
struct tcp_congestion_ops plain = {"plain", count, ten, ten, nothing, .flags = 1};
SEC(".struct_ops.link")
struct tcp_congestion_ops linked = {"linked", 0, ten, ten, nothing};

char LICENSE[] SEC("license") = "GPL";
