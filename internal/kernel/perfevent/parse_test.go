package perfevent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// sampleSysfs describes PMUs as machines with hardware counters do.
var sampleSysfs = sysfsOf(map[string]string{
	"cpu/type":                  "4",
	"cpu/format/event":          "config:0-7,32-35",
	"cpu/format/umask":          "config:8-15",
	"cpu/format/edge":           "config:18",
	"cpu/format/cmask":          "config:24-31",
	"cpu/format/ldlat":          "config1:0-15",
	"cpu/format/filter":         "config2:4-63",
	"cpu/events/mem-loads":      "event=0xcd,umask=0x1,ldlat=3",
	"cpu/events/slots":          "event=0x00,umask=0x4",
	"cpu/events/per-core":       "event=0x11,cmask=?",
	"imc_0/type":                "17",
	"imc_0/cpumask":             "0",
	"imc_0/format/event":        "config:0-7",
	"imc_0/format/late":         "config3:0-7",
	"imc_0/events/reads":        "event=0x04",
	"imc_0/events/reads.unit":   "MiB",
	"imc_1/type":                "18",
	"imc_1/cpumask":             "4",
	"mesh/type":                 "19",
	"mesh/cpumask":              "0",
	"mesh/events/reads":         "config=1",
	"imc_1/format/event":        "config:0-7",
	"imc_1/events/reads":        "event=0x04",
	"imc_1/events/self-ref":     "self-ref",
	"imc_1/format/out-of-range": "config:60-64",
})

func sysfsOf(texts map[string]string) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return files
}

var sample = catalogue{pmus{sampleSysfs}, func(string, string) (Event, error) { return Event{}, ErrUnknown }}

func TestEncodingsMatchPerf(t *testing.T) {
	testenv.Slow(t)
	sysfs := t.TempDir()
	devices := filepath.Join(sysfs, "bus/event_source/devices")
	for name, file := range sampleSysfs {
		if strings.HasPrefix(name, "cpu/") {
			if err := os.CopyFS(devices, fstest.MapFS{name: file}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := os.CopyFS(sysfs, fstest.MapFS{"devices/system/cpu/online": {Data: []byte("0\n")}}); err != nil {
		t.Fatal(err)
	}
	names := slices.Concat(SoftwareNames(), HardwareNames(), cacheNames(), strings.Fields(`
		l1d L1-data-read-miss l1i-prefetch L2-write-access d-tlb-miss Instruction-TLB-load-refs btb-load node-speculative-read-misses
		r1a8 r0 rffffffffffffffff r1a8:u
		cycles:u cycles:k cycles:h cycles:uk cycles:G cycles:H cycles:GH cycles:I cycles:D cycles:e cycles:p cycles:ppp cycles:kppH
		page-faults:u LLC-load-misses:k
		cpu/event=0xa8,umask=1/ cpu/event=0x1c2/ cpu/event=010/ cpu/event=1,edge,cmask=255/u cpu/config=0x1234,config1=5,config2=6/
		cpu/mem-loads/ cpu/MEM-LOADS/ cpu/mem-loads/pp cpu/slots,cmask=2/k cpu/event=slots/ cpu/per-core,cmask=7/ cpu/r1a8/ cpu/r0x1a8/
		cpu/filter=0xfffffffffffffff/ cpu/event=2,name=mine/ slots mem-loads:u`))
	compareWithPerf(t, sample.lookup, names, "SYSFS_PATH="+sysfs)
}

func TestThisMachinesEventsMatchPerf(t *testing.T) {
	var names []string
	for _, name := range []string{"msr/tsc/", "tsc", "software/config=2/"} {
		if _, err := Lookup(name); err == nil {
			names = append(names, name)
		}
	}
	compareWithPerf(t, Lookup, names)
}

// compareWithPerf reads the first attributes that perf tries, since it falls
// back to others when the kernel refuses them.
func compareWithPerf(t *testing.T, lookup func(string) (Event, error), names []string, env ...string) {
	testenv.RequireProgram(t, "perf")
	field := regexp.MustCompile(`(?m)^  (?:\{ \w+, )?(\w+)(?: \})? +(\w+)`)
	for _, name := range names {
		cmd := exec.Command("perf", "stat", "-vv", "-e", name, "true")
		cmd.Env = append(os.Environ(), env...)
		output, _ := cmd.CombinedOutput() // it prints the attributes even if it cannot open them
		_, block, found := strings.Cut(string(output), "perf_event_attr:\n")
		if !found {
			t.Errorf("perf refuses %s:\n%s", name, output)
			continue
		}
		block, _, _ = strings.Cut(block, "-----")
		attr := map[string]uint64{}
		for _, match := range field.FindAllStringSubmatch(block, -1) {
			attr[match[1]], _ = strconv.ParseUint(match[2], 0, 64)
		}
		want := request{typ: uint32(attr["type"]), config: attr["config"], config1: attr["config1"], config2: attr["config2"]}
		if !regexp.MustCompile(`[:/]\w*[GH]\w*$`).MatchString(name) {
			delete(attr, "exclude_guest") // perf's default differs between versions
		}
		for flag, bit := range map[string]uint64{
			"exclude_user": unix.PerfBitExcludeUser, "exclude_kernel": unix.PerfBitExcludeKernel, "exclude_hv": unix.PerfBitExcludeHv,
			"exclude_idle": unix.PerfBitExcludeIdle, "exclude_host": unix.PerfBitExcludeHost, "exclude_guest": unix.PerfBitExcludeGuest,
			"pinned": unix.PerfBitPinned, "exclusive": unix.PerfBitExclusive, "precise_ip": unix.PerfBitPreciseIPBit1,
		} {
			want.bits |= bit * attr[flag]
		}
		if got, err := lookup(name); err != nil || got.Name != name || !slices.Equal(requests(got), []request{want}) {
			t.Errorf("%s: got %+v, %v\nperf has %+v", name, requests(got), err, want)
		}
	}
}

// A request is the part of perf_event_attr that a name decides.
type request struct {
	typ                            uint32
	config, config1, config2, bits uint64
}

func requests(e Event) (all []request) {
	for _, encoding := range e.Encodings {
		attr := e.attr(encoding, Options{})
		all = append(all, request{attr.Type, attr.Config, attr.Ext1, attr.Ext2, attr.Bits})
	}
	return all
}

var badNames = map[string]string{
	"":                        `unknown perf event ""`,
	"cylces:u":                "did you mean cycles?",
	"L1-dcache-lod-misses":    "did you mean L1-dcache-load-misses",
	"slot":                    "did you mean slots?",
	"iTLB-stores":             "iTLB has no stores",
	"r10000000000000000":      "unknown perf event",
	"cycles:x":                "unknown modifier 'x'",
	"cycles:uu":               "repeated",
	"cycles:pppp":             "repeated",
	"reads":                   "several PMUs have it (imc_0, imc_1, mesh)",
	"imc/reads/":              "different units",
	"cpu/slots":               "closing slash",
	"cpu/slot/":               `no event or term "slot"; did you mean slots?`,
	"cpu/umsk=1/":             "did you mean umask",
	"cpu/event=0x1000/":       "the most is 0xfff",
	"cpu/event=-1/":           "not a decimal or 0x number",
	"cpu/event=1,/":           `no event or term ""`,
	"cpu/slots,umask=1/":      "both 0x4 and 0x1",
	"cpu/per-core/":           "as in cpu/per-core,cmask=0/",
	"cpy/event=1/":            "did you mean cpu?",
	"../event=1/":             "no PMU",
	"imc_0/reads.unit/":       "no event or term",
	"imc_0/late=1/":           "config3",
	"imc_1/self-ref/":         "no event or term",
	"imc_1/out-of-range=0x1/": "bits from 0 to 63",
}

func TestBadNames(t *testing.T) {
	for name, want := range badNames {
		if _, err := sample.lookup(name); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
	if _, err := sample.lookup("uncore_cha_0/event=1/"); !errors.Is(err, fault.ErrUnsupported) {
		t.Errorf("a PMU that this machine lacks: got %v, want it unsupported", err)
	}
}

func FuzzLookup(f *testing.F) {
	for _, name := range []string{"cycles:ukpp", "LLC-load-misses", "r1a8", "cpu/mem-loads,cmask=2/u", "cpu/event=0xfff,edge/"} {
		f.Add(name)
	}
	for name := range badNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		event, err := sample.lookup(name)
		if err != nil {
			if !strings.Contains(err.Error(), strconv.Quote(name)) {
				t.Errorf("the error does not name %q: %v", name, err)
			}
			return
		}
		if event.is(unix.PERF_TYPE_RAW) {
			raw := event.Encodings[0]
			spelled := fmt.Sprintf("cpu/config=%#x,config1=%d,config2=%d/", raw.Config, raw.Config1, raw.Config2)
			again, err := sample.lookup(spelled)
			if again.Bits = event.Bits; err != nil || !slices.Equal(requests(again), requests(event)) {
				t.Errorf("%q is %+v, but %s is %+v, %v", name, event, spelled, again, err)
			}
		}
	})
}
