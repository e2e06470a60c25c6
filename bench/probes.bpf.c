// The probes of probes.star as one would write them in C, with the same results:
// per-CPU cells, a count of what a full map lost, and a histogram that also
// keeps count, sum, min and max. Define PID, and one of COUNT, KEYED, HIST and STRING.
// COPIES repeats the body. ATOMIC makes the additions exact when probes nest, as bpfsh's are.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

struct comm {
	char name[16];
};

struct hist {
	__u64 count, sum, min, max, buckets[65];
};

struct {
#if defined(KEYED)
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 10240);
	__type(key, struct comm);
#else
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
#endif
#if defined(HIST)
	__type(value, struct hist);
#else
	__type(value, __u64);
#endif
} cells SEC(".maps");

__u64 lost;

// Without branches, which would be mispredicted.
static __always_inline __u64 bit_length(__u64 v)
{
	__u64 length = 0;
#pragma unroll
	for (int step = 32; step; step /= 2) {
		__u64 shift = -(v >> step);
		barrier_var(shift);
		shift = (shift >> 63) * step;
		v >>= shift;
		length += shift;
	}
	return length + v;
}

#ifdef ATOMIC
#define ADD(cell, n) __sync_fetch_and_add(&(cell), n)
#else
#define ADD(cell, n) ((cell) += (n))
#endif

#ifndef COPIES
#define COPIES 1
#endif

static __always_inline void body(void)
{
#if defined(COUNT)
	__u32 zero = 0;
	__u64 *count = bpf_map_lookup_elem(&cells, &zero);
	if (count)
		ADD(*count, 1);
#elif defined(KEYED)
	struct comm key;
	bpf_get_current_comm(&key, sizeof(key));
	__u64 one = 1, *count = bpf_map_lookup_elem(&cells, &key);
	if (count)
		ADD(*count, 1);
	else if (bpf_map_update_elem(&cells, &key, &one, BPF_ANY))
		__sync_fetch_and_add(&lost, 1);
#elif defined(HIST)
	__u32 zero = 0;
	__u64 v = bpf_ktime_get_ns() & 0xffff, bucket = bit_length(v);
	struct hist *h = bpf_map_lookup_elem(&cells, &zero);
	if (!h || bucket > 64)
		return;
	ADD(h->count, 1);
	if (h->count == 1 || v < h->min)
		h->min = v;
	if (v > h->max)
		h->max = v;
	ADD(h->sum, v);
	ADD(h->buckets[bucket], 1);
#elif defined(STRING)
	__u64 name[2];
	bpf_get_current_comm(name, sizeof(name));
	if (name[0] == *(const __u64 *)"postgres" && !(name[1] & 0xff))
		ADD(lost, 1);
#endif
}

SEC("tracepoint/syscalls/sys_enter_getuid")
int probe(void *ctx)
{
	if (bpf_get_current_pid_tgid() >> 32 != PID)
		return 1;
#pragma unroll
	for (int i = 0; i < COPIES; i++)
		body();
	return 1;
}
