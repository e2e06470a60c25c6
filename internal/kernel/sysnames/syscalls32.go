package sysnames

import (
	"slices"
	"strings"
)

// Syscall32 names a system call of a 32-bit program: i386 on amd64, arm on arm64.
func Syscall32(number int) string { return at(syscalls32[:], number) }

// Syscall32Number finds the 32-bit system call with exactly this name.
func Syscall32Number(name string) (number int, found bool) {
	number = slices.Index(syscalls32[:], name)
	return number, name != "" && number >= 0
}

// Syscall32Variants lists the numbers of the 32-bit calls that do the work of
// a native one: getuid and getuid32 for getuid, or oldstat, stat and stat64
// for stat. It leaves out socketcall and ipc, which choose by an argument.
func Syscall32Variants(native string) (numbers []int) {
	for number, name := range syscalls32 {
		if name != "" && NativeName(name) == native {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// NativeName gives the native call that does the work of a 32-bit one.
func NativeName(name32 string) string {
	if slices.Contains(syscalls[:], name32) {
		return name32
	}
	if native, renamed := renamed32[name32]; renamed {
		return native
	}
	// A call that was widened got a suffix, and the native one never needed it.
	for _, suffix := range []string{"_time64", "64", "32"} {
		if native, widened := strings.CutSuffix(name32, suffix); widened {
			return native
		}
	}
	return name32
}

var renamed32 = map[string]string{
	"_llseek":             "lseek",
	"_newselect":          "select",
	"arm_fadvise64_64":    "fadvise64",
	"arm_sync_file_range": "sync_file_range",
	"fadvise64_64":        "fadvise64",
	"fstatat64":           "newfstatat",
	"mmap2":               "mmap",
	"oldfstat":            "fstat",
	"oldlstat":            "lstat",
	"oldolduname":         "uname",
	"oldstat":             "stat",
	"olduname":            "uname",
	"readdir":             "getdents",
	"recv":                "recvfrom",
	"send":                "sendto",
	"sigaction":           "rt_sigaction",
	"signal":              "rt_sigaction",
	"sigpending":          "rt_sigpending",
	"sigprocmask":         "rt_sigprocmask",
	"sigreturn":           "rt_sigreturn",
	"sigsuspend":          "rt_sigsuspend",
	"ugetrlimit":          "getrlimit",
	"umount":              "umount2",
	"waitpid":             "wait4",
}
