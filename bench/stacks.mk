.PHONY: bench-stacks
bench: bench-stacks
bench-stacks: build
	@scripts/install-packages linux-perf redis-server postgresql python3 g++ time
	@mkdir -p .cache && g++ -O2 -g -o .cache/words bench/words.cc
	$(SUDO) bin/bpfsh bench/stacks.star --cxx-program .cache/words $(STACKS_FLAGS)
