package perfevent

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func machine(files map[string]string) catalogue {
	return catalogue{pmus{sysfsOf(files)}, func(string, string) (Event, error) { return encoded(unix.PERF_TYPE_TRACEPOINT, 1), nil }}
}

// hybrid has two kinds of core, two memory controllers and an energy meter, in two packages.
var hybrid = machine(map[string]string{
	"cpu_core/type": "4", "cpu_core/cpus": "0-1", "cpu_core/caps/max_precise": "3",
	"cpu_core/events/mem-loads": "config=0x1cd", "cpu_core/events/slots": "config=0x400",
	"cpu_atom/type": "10", "cpu_atom/cpus": "2-3", "cpu_atom/events/mem-loads": "config=0x5d0",

	"uncore_imc_0/type": "20", "uncore_imc_0/cpumask": "0,2", "uncore_imc_0/events/reads": "config=0x304",
	"uncore_imc_0/events/reads.scale": "6.103515625e-5", "uncore_imc_0/events/reads.unit": "MiB",
	"uncore_imc_1/type": "21", "uncore_imc_1/cpumask": "0,2", "uncore_imc_1/events/reads": "config=0x304",
	"uncore_imc_1/events/reads.scale": "6.103515625e-5", "uncore_imc_1/events/reads.unit": "MiB",
	"uncore_imc_free_running_0/type": "22", "uncore_imc_free_running_0/cpumask": "0",

	"power/type": "30", "power/cpumask": "0,2", "power/events/energy-pkg": "config=2",
	"power/events/energy-pkg.scale": "2.3283064365386962890625e-10", "power/events/energy-pkg.unit": "Joules",
})

func (c catalogue) all(t *testing.T, names string) (events []Event) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		event, err := c.lookup(name)
		if err != nil {
			t.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}

func TestAnEventOpensOnItsPMUsCPUs(t *testing.T) {
	const imc = "0:20/304 0:21/304 2:20/304 2:21/304"
	for name, want := range map[string]string{ // CPU:type/config
		"instructions":        "0:0/400000001 1:0/400000001 2:0/a00000001 3:0/a00000001",
		"LLC-load-misses":     "0:3/400010002 1:3/400010002 2:3/a00010002 3:3/a00010002",
		"r1a8":                "0:4/1a8 1:4/1a8 2:10/1a8 3:10/1a8",
		"mem-loads":           "0:4/1cd 1:4/1cd 2:10/5d0 3:10/5d0",
		"slots":               "0:4/400 1:4/400",
		"cpu_atom/cycles/":    "2:0/a00000000 3:0/a00000000",
		"cs":                  "0:1/3 1:1/3 2:1/3 3:1/3",
		"power/energy-pkg/":   "0:30/2 2:30/2",
		"uncore_imc_1/reads/": "0:21/304 2:21/304",
		"uncore_imc/reads/":   imc, "imc/reads/": imc, "reads": imc,
	} {
		event := hybrid.all(t, name)[0]
		var got []string
		for _, at := range event.placesOn([]int{0, 1, 2, 3}) {
			encoding := event.Encodings[at.encoding]
			got = append(got, fmt.Sprintf("%d:%d/%x", at.cpu, encoding.Type, encoding.Config))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s opens as %v, want %s", name, got, want)
		}
	}
}

func TestUnitsComeFromThePMU(t *testing.T) {
	for name, want := range map[string]Unit{
		"power/ENERGY-PKG/": {"Joules", 1.0 / (1 << 32)}, "imc/reads/": {"MiB", 64.0 / (1 << 20)}, "power/config=2/": {}, "cycles": {},
	} {
		if got := hybrid.all(t, name)[0].Unit; got != want {
			t.Errorf("%s is in %v, want %v", name, got, want)
		}
	}
}

func TestScopesAndGroupsThatWouldMislead(t *testing.T) {
	for _, test := range []struct {
		names string
		scope Scope
		want  string
	}{
		{"cs cycles instructions", Scope{PID: 1}, "<nil>"},
		{"slots cpu_core/cycles/", Scope{CPUs: []int{1}}, "<nil>"},
		{"slots", Scope{CPUs: []int{1, 2}}, "its PMU lacks some"},
		{"energy-pkg", Scope{CPUs: []int{0, 1}}, "its PMU lacks some"},
		{"energy-pkg", Scope{PID: 1}, "cannot tell processes"},
		{"slots cycles", Scope{}, "different PMUs"},
		{"cpu-clock reads", Scope{}, "different PMUs"},
		{"cycles instructions:D", Scope{}, "only the first"},
	} {
		if err := test.scope.check(hybrid.all(t, test.names)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s in %+v: got %v, want %s", test.names, test.scope, err, test.want)
		}
	}
}

func TestModifiersThatTheKernelWouldIgnore(t *testing.T) {
	for name, want := range map[string][2]bool{ // counted, sampled
		"cycles:uDH": {true, true}, "faults:k": {true, true}, "a:b:uk": {true, true},
		"cycles:pp": {false, true}, "cpu-clock:u": {false, true}, "cpu-clock:I": {false, true}, "energy-pkg": {true, false},
		"faults:p": {}, "faults:G": {}, "faults:I": {}, "faults:h": {}, "faults:D": {}, "cycles:I": {}, "a:b:u": {}, "a:b:k": {},
	} {
		events := hybrid.all(t, name)
		for i, err := range []error{Scope{}.check(events), events[0].CheckSampling()} {
			if want[i] && err != nil || !want[i] && !errors.Is(err, fault.ErrUnsupported) {
				t.Errorf("%s, use %d: got %v", name, i, err)
			}
		}
	}
}

func TestPreciseSamplesAskForTheAddress(t *testing.T) {
	event := hybrid.all(t, "mem-loads:pp")[0]
	if got := event.attr(event.Encodings[0], Options{Period: 1000}).Sample_type; got != unix.PERF_SAMPLE_ADDR|unix.PERF_SAMPLE_CALLCHAIN {
		t.Errorf("sample_type is %#x", got)
	}
}

// These PMUs give the type of the kernel's software PMU, so they really count:
// each is the clock of its CPU.
func TestPMUsOfAWrittenTreeCount(t *testing.T) {
	testenv.RequireRoot(t)
	online, err := cpus.Online()
	testenv.Check(t, err)
	first, last := online[0], online[len(online)-1]
	files := map[string]string{}
	for pmu, cpu := range map[string]int{"uncore_box_0": first, "uncore_box_1": first, "uncore_box_2": last} {
		files[pmu+"/type"], files[pmu+"/cpumask"], files[pmu+"/events/ticks"] = "1", fmt.Sprint(cpu), "config=0"
	}
	group, err := OpenGroup(machine(files).all(t, "box/ticks/"), Scope{})
	testenv.Check(t, err)
	defer group.Close()
	var opened []int
	for _, in := range group.instances {
		opened = append(opened, in.cpu)
	}
	total, err := group.Counters[0].Read()
	if !slices.Equal(opened, []int{first, first, last}) || err != nil || total.Value == 0 || total.Estimate != total.Value {
		t.Errorf("opened on the CPUs %v, and read %+v, %v", opened, total, err)
	}
}
