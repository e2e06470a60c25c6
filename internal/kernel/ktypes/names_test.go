package ktypes

import (
	"encoding/binary"
	"strings"
	"testing"
)

func TestNameInTheMiddleOfAStringIsRefused(t *testing.T) {
	// One enum with one enumerator, and the strings "color" at 1 and "red" at 7.
	parse := func(enumName, enumeratorName uint32) error {
		const names = "\x00color\x00red\x00"
		header := []uint32{0x0001eb9f, 24, 0, 20, 20, uint32(len(names))}
		enum := []uint32{enumName, 6<<24 | 1, 4, enumeratorName, 0}
		raw, err := binary.Append(nil, binary.LittleEndian, append(header, enum...))
		if err == nil {
			_, err = Parse("the spec", append(raw, names...), nil)
		}
		return err
	}
	if err := parse(1, 7); err != nil {
		t.Fatal(err)
	}
	for _, offsets := range [][2]uint32{{2, 7}, {1, 8}} {
		if err := parse(offsets[0], offsets[1]); err == nil || !strings.Contains(err.Error(), "starts inside another") {
			t.Errorf("names at %v: got %v", offsets, err)
		}
	}
}
