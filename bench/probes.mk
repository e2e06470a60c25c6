.PHONY: bench-probes
bench: bench-probes
bench-probes: build
	@scripts/install-packages clang gcc libc6-dev libbpf-dev
	@scripts/install-peers $(PEERS)
	$(SUDO) bench/with-peers $(PEERS) bin/bpfsh bench/probes.star
	$(SUDO) bench/with-peers $(PEERS) bin/bpfsh bench/bodies.star
	$(SUDO) bench/with-peers $(PEERS) bin/bpfsh bench/uprobes.star
	go run ./bench/places /lib/x86_64-linux-gnu/libc.so.6
