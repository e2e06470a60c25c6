package tests

import (
	"math"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestToolFiletop(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		// Short intervals add up, and every row has its path.
		rows := traceWorkload(t, "filetop --top 0 --interval 0.02", "known file", "sleep", "known file")
		rows.expect(t, 0, "path", nil)
		if rows = rows.where("path", knownFile); rows.sum("write_bytes") != 2*358 || rows.sum("reads") != 2*4 {
			t.Errorf("want 716 bytes written and 8 reads:\n%s", rows)
		}

		// Calls and their bytes are in the same interval, but for one that is being counted as it ends.
		for _, row := range traceCommand(t, "filetop --interval 0.001", "dd", "if=/dev/zero", "of="+t.TempDir()+"/copy", "bs=7", "count=20000", "status=none") {
			if math.Abs(row.number("write_bytes")-7*row.number("writes")) > 7 {
				t.Fatal(row)
			}
		}

		rows = traceWorkload(t, "filetop --top 1 --interval 1000", "known file", "known file").expect(t, 2)
		if rows.sum("writes") != 2*5 {
			t.Errorf("the last row does not have the rest of 10 writes:\n%s", rows)
		}
	})
}

func TestGuestToolFiletop(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceWorkload(t, "filetop --interval 1000", "known file", "aio").expect(t, 1, "comm", "filer")
	rows.expect(t, 1, "path", knownFile, "reads", 5, "read_bytes", 225, "writes", 5, "write_bytes", 358)
}
