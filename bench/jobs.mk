.PHONY: bench-jobs
bench: bench-jobs
bench-jobs: build
	@scripts/install-packages strace g++
	@mkdir -p .cache && g++ -w -fno-builtin -o .cache/leaks tests/testdata/tools/leaks.cc
	$(SUDO) bin/bpfsh bench/jobs.star --leaks-program .cache/leaks
