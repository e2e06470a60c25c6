package perfevent

import (
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// FuzzPMUDescription fuzzes a PMU's description of an event along with the name.
func FuzzPMUDescription(f *testing.F) {
	for _, name := range []string{"cycles:u", "LLC-load-misses", "r1a8", "cpu/event=0xa8,umask=1/k", "cpu/named/", "named", "a:b:pp", "cpu/"} {
		f.Add(name, "config:0-7,32-35", "event=0x3c,umask=?")
	}
	f.Fuzz(func(t *testing.T, name, format, terms string) {
		known := catalogue{
			pmus{fstest.MapFS{
				"cpu/type":         {Data: []byte("4\n")},
				"cpu/format/event": {Data: []byte(format)},
				"cpu/format/umask": {Data: []byte("config:8-15\n")},
				"cpu/events/named": {Data: []byte(terms)},
			}},
			func(string, string) (Event, error) { return Event{}, ErrUnknown },
		}
		event, err := known.lookup(name)
		if err == nil && event.Name != name || err != nil && !strings.Contains(err.Error(), strconv.Quote(name)) {
			t.Fatalf("%q gave %+v, %v", name, event, err)
		}
	})
}
