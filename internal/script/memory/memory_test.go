package memory

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestTheLowestCgroupLimitCounts(t *testing.T) {
	mount := t.TempDir()
	for name, text := range map[string]string{
		"a/memory.max": "3000\n", "a/b/memory.max": "max\n", "a/b/c/memory.max": "5000\n",
		"memory/old/memory.limit_in_bytes": "7000\n",
	} {
		name = filepath.Join(mount, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for membership, want := range map[string]uint64{
		"0::/a/b/c\n":                     3000,
		"5:cpu:/a\n4:memory:/old\n0::/\n": 7000,
		"":                                math.MaxUint64,
	} {
		if got := cgroupLimit(mount, membership); got != want {
			t.Errorf("%q gave %d, want %d", membership, got, want)
		}
	}
}
