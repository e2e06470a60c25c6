package assemble

import (
	"path"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
)

// Callers are the programs that a helper is meant for, on every kernel that has it.
type Callers struct {
	// Words name them, by the kinds of hook where there are any.
	Words string
	types []ebpf.ProgramType
}

// Excludes reports whether no kernel lets a program of this type call the helper.
func (c Callers) Excludes(typ ebpf.ProgramType) bool {
	tracing := []ebpf.ProgramType{ebpf.Kprobe, ebpf.TracePoint, ebpf.RawTracepoint, ebpf.PerfEvent, ebpf.Tracing}
	return c.Words != "" && slices.Contains(tracing, typ) && !slices.Contains(c.types, typ)
}

// Callers is empty for a helper that every tracing program may call.
func (h Helper) Callers() Callers {
	trampoline := []ebpf.ProgramType{ebpf.Tracing}
	for _, row := range []struct {
		patterns string
		callers  Callers
	}{
		{"d_path", Callers{"iter, lsm, and fentry and fexit on a few functions such as vfs_getattr (kernel.path works on any hook)", trampoline}},
		{"get_func_ip", Callers{"kprobe, kretprobe, uprobe, uretprobe, fentry and fexit", []ebpf.ProgramType{ebpf.Kprobe, ebpf.Tracing}}},
		{"get_func_arg* get_func_ret", Callers{"fentry, fexit and fmod_ret", trampoline}},
		{"override_return", Callers{"kprobe", []ebpf.ProgramType{ebpf.Kprobe}}},
		{"seq_*", Callers{"iter", trampoline}},
		{"perf_prog_read_value read_branch_records", Callers{"profile, software and hardware", []ebpf.ProgramType{ebpf.PerfEvent}}},
		{"bprm_opts_set inode_storage_* ima_*", Callers{"lsm", nil}},
		{"copy_from_user*", Callers{"loaded programs that can sleep (a probe reads user memory with str, bytes or a pointer)", nil}},
		{"sys_bpf sys_close btf_find_by_name_kind kallsyms_lookup_name", Callers{"syscall programs", nil}},
		{"skb_output xdp_output skc_to_* sock_from_file", Callers{"fentry, fexit, tp_btf and iter", trampoline}},
		{"sk_storage_* get_socket_cookie xdp_get_buff_len", Callers{"fentry, fexit, tp_btf, iter and networking programs", trampoline}},
		{"xdp_*", Callers{"xdp programs", nil}},
		{"sysctl_* get_local_storage ?et_retval bind", Callers{"cgroup programs", nil}},
		{"rc_*", Callers{"lirc programs", nil}},
		{"?etsockopt", Callers{"iter, lsm, struct_ops and cgroup programs", nil}},
		{
			"skb_* msg_* lwt_* l?_csum_* csum_* *redirect* sock_* sk_* skc_* tcp_* fib_lookup check_mtu *_hdr_opt set_hash* " +
				"get_hash_recalc get_route_realm get_cgroup_classid get_socket_uid get_listener_sock get_netns_cookie",
			Callers{"networking programs, such as tc", nil},
		},
	} {
		for pattern := range strings.FieldsSeq(row.patterns) {
			if matches, _ := path.Match(pattern, h.Name); matches {
				return row.callers
			}
		}
	}
	return Callers{}
}
