DEBUG_KERNEL := .cache/debug-kernel/root

.PHONY: bench-btf
bench: bench-btf
bench-btf: build | $(DEBUG_KERNEL)
	@scripts/install-packages libbpf-dev gcc libc6-dev python3
	@scripts/install-peers $(PEERS)
	gcc -O2 -o bin/libbpf-merge bench/btf/peers/libbpf_merge.c -lbpf
	CGO_ENABLED=0 go run ./bench/btf $(PEERS)/peers/pahole $(DEBUG_KERNEL)

# Exact versions leave the archive, so ask the meta-package for today's.
$(DEBUG_KERNEL):
	@echo "Fetching Debian's debug kernel (about 2 GB unpacked) into $@"
	$(SUDO) apt-get -qq update || true
	rm -rf $@.partial && mkdir -p $@.partial
	cd $@.partial && apt-get -qq -o APT::Sandbox::User=$$(id -un) download \
		$$(apt-cache depends linux-image-6.12-cloud-amd64-dbg | awk '$$1 == "Depends:" { print $$2; exit }')
	dpkg-deb -x $@.partial/*.deb $@.partial/root
	mv $@.partial/root $@ && rm -r $@.partial
