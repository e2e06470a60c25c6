package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestObjectsSavedOnOneKernelAreRightOnAnother(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "bpftool")
	older, newer := testenv.OutputDir(t), testenv.OutputDir(t)
	for _, step := range [][]string{
		{"6.1", "save", older},
		{"6.12", "check", older, "save", newer},
		{"6.1", "check", newer},
	} {
		cmd := commandOn(t, step[0])
		cmd.Args = append(append(cmd.Args, "tests/testdata/elf/travel.star"), step[1:]...)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", step, err, output)
		}
	}
}

func TestAnObjectReadsMarkersThroughLibbpfsHeader(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "clang")
	testenv.RequireProgram(t, "gcc")
	cmd := commandOn(t, thisKernel)
	cmd.Args = append(cmd.Args, "tests/testdata/elf/markers.star", testenv.OutputDir(t))
	if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
		t.Fatalf("%v\n%s", err, output)
	}
}

// The suite is slow under emulation, and the test above has the guests load what is saved.
func TestSavingObjects(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "bpftool")
	runSuites(t, thisKernel, "tests/testdata/elf/save_test.star")
}
