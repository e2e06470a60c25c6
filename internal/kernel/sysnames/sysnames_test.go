package sysnames

import (
	"slices"
	"testing"
)

func TestKernelErrnos(t *testing.T) {
	for number, want := range map[int]string{
		511: "", 512: "ERESTARTSYS", 517: "EPROBE_DEFER", 520: "", 521: "EBADHANDLE",
		524: "ENOTSUPP", 529: "EIOCBQUEUED", 531: "ENOGRACE", 532: "",
	} {
		if got := Errno(number); got != want {
			t.Errorf("Errno(%d) = %q, want %q", number, got, want)
		}
	}
}

func TestSyscall32ByNameAndNumber(t *testing.T) {
	if number, found := Syscall32Number("open"); number != 5 || !found || Syscall32(5) != "open" {
		t.Errorf("open is %d, %v, and 5 is %q", number, found, Syscall32(5))
	}
	for _, name := range []string{"", "newfstatat"} {
		if _, found := Syscall32Number(name); found {
			t.Errorf("found %q", name)
		}
	}
}

func TestSyscall32Variants(t *testing.T) {
	for native, want := range map[string][]string{
		"getuid":     {"getuid", "getuid32"},
		"futex":      {"futex", "futex_time64"},
		"newfstatat": {"fstatat64"},
		"pread64":    {"pread64"},
	} {
		var got []string
		for _, number := range Syscall32Variants(native) {
			got = append(got, Syscall32(number))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", native, got, want)
		}
	}
}
