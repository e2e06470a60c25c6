.PHONY: bench-peers
bench: bench-peers
# A release has no symbols, and neither has Debian's bpftrace.
bench-peers:
	@scripts/install-packages time
	@scripts/install-peers $(PEERS)
	CGO_ENABLED=0 go build -ldflags='-s -w' -o .cache/stripped/bpfsh ./cmd/bpfsh
	$(SUDO) bench/with-peers $(PEERS) .cache/stripped/bpfsh bench/peers.star
