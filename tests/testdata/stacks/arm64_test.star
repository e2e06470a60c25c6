"""Runs whole.star on the programs that `make test-arm64` has built."""

def test_user_stacks_are_whole():
    script = 'load("../../tests/testdata/stacks/whole.star", "check_whole_stacks")\ncheck_whole_stacks()'
    run(["sh", "-c", 'cd bin/arm64-stacks && exec ../bpfsh-arm64 -e "$0"', script])
