package slots

import "testing"

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"all", "1,2,10-20", " 3 - 4 ,all", "5-1", "4294967296", "-", ""} {
		f.Add(seed, uint16(100))
	}
	f.Fuzz(func(t *testing.T, text string, size uint16) {
		set, err := Parse(text, uint32(size))
		if err != nil {
			return
		}
		previous := -1
		for slot := range set.Slots() {
			if int(slot) <= previous || slot >= uint32(size) {
				t.Fatalf("slot %d follows %d in an array of %d", slot, previous, size)
			}
			previous = int(slot)
		}
		if last, ok := set.Last(); ok != (previous >= 0) || ok && int(last) != previous {
			t.Fatalf("the last slot is %d, and Last gives %d", previous, last)
		}
	})
}
