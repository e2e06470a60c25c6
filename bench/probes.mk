.PHONY: bench-probes
bench: bench-probes
bench-probes: build
	@scripts/install-packages bpftrace clang gcc libc6-dev libbpf-dev
	$(SUDO) bench/with-tracefs bin/bpfsh bench/probes.star
	$(SUDO) bench/with-tracefs bin/bpfsh bench/uprobes.star
	go run ./bench/places /lib/x86_64-linux-gnu/libc.so.6
