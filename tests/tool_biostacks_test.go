package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolBiostacks(t *testing.T) {
	testenv.RequireGuest(t)
	loadToolDisk(t)
	rows := traceWorkload(t, "biostacks --count --disk "+toolDisk, "disk").expect(t, 2).through("tests.diskWorkload")
	rows.through("blkdev_write_iter").expect(t, 1, "requests", 5)
	rows.through("blkdev_read_iter").expect(t, 1, "requests", 3)
}
