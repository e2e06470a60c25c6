package objfile

import (
	"fmt"
	"strings"
	"testing"
)

// readList spells out a list with 2-byte addresses, in which index i means address 0x1000*i.
func readList(version uint8, locations bool, data string) (text string, err error) {
	defer Catch(&err)
	list := List{Cursor: Cursor{Data: []byte(data), Section: "lists"}, Version: version, AddressSize: 2, Locations: locations, Base: 0x100}
	for {
		entry, start, end := list.Next(func(index uint64) uint64 { return 0x1000 * index })
		switch entry {
		case ListEnd:
			return text + "end", nil
		case ListUnknown:
			return text + "unknown", nil
		case ListDefault:
			text += "default "
		case ListRange:
			text += fmt.Sprintf("%x-%x ", start, end)
		}
		if locations {
			text += string(list.Take(list.ExpressionLength())) + " "
		}
	}
}

func TestLists(t *testing.T) {
	for _, c := range []struct {
		name       string
		version    uint8
		locations  bool
		data, want string
	}{
		{"pairs", 4, false, "\x00\x00\x02\x00" + "\xff\xff\x00\x05" + "\x01\x00\x02\x00" + "\x00\x00\x00\x00", "100-102 501-502 end"},
		{"pairs with expressions", 4, true, "\x01\x00\x02\x00\x02\x00ab" + "\x00\x00\x00\x00", "101-102 ab end"},
		{"indexed", 5, false, "\x01\x02" + "\x04\x01\x02" + "\x02\x03\x04" + "\x03\x05\x80\x01" + "\x00", "2001-2002 3000-4000 5000-5080 end"},
		{"direct ranges", 5, false, "\x05\x00\x05" + "\x04\x01\x02" + "\x06\x07\x00\x09\x00" + "\x07\x07\x00\x01" + "\x00", "501-502 7-9 7-8 end"},
		{"direct locations", 5, true, "\x06\x00\x05" + "\x04\x01\x02\x01a" + "\x07\x07\x00\x09\x00\x01b" + "\x08\x07\x00\x01\x01c" + "\x00", "501-502 a 7-9 b 7-8 c end"},
		{"views and a default", 5, true, "\x09\x01\x02" + "\x05\x01a" + "\x00", "default a end"},
		{"no views among ranges", 5, false, "\x08\x01\x02\x00", "unknown"},
		{"an extension", 5, true, "\x04\x01\x02\x01a\xe0", "101-102 a unknown"},
	} {
		if got, err := readList(c.version, c.locations, c.data); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
		if !strings.HasSuffix(c.want, "end") {
			continue
		}
		for size := range len(c.data) {
			if _, err := readList(c.version, c.locations, c.data[:size]); !IsDamage(err) {
				t.Errorf("%s, cut to %d bytes: got %v, want damage", c.name, size, err)
			}
		}
	}
}
