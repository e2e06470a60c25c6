package errno

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
)

// Lacks says that this kernel is from before a feature.
func Lacks(feature, since string) error {
	return fault.Unsupportedf("%s; %s", Lack(feature, since), TryAnotherKernel)
}

// Lack is the first half of Lacks.
func Lack(feature, since string) string {
	return fmt.Sprintf("this kernel lacks %s, which came with Linux %s", feature, since)
}

// LacksHelper asks for a helper, which may stand for a feature that came with it and cannot be asked for.
func LacksHelper(helper asm.BuiltinFunc) bool {
	return errors.Is(features.HaveProgramHelper(ebpf.Kprobe, helper), ebpf.ErrNotSupported)
}

// LackIn words a verifier's complaint that is about the kernel and not the program, or gives "".
func LackIn(verdict string) string {
	if match := regexp.MustCompile(`invalid func \w+#(\d+)`).FindStringSubmatch(verdict); match != nil {
		if n, _ := strconv.Atoi(match[1]); n >= 1 && n <= len(assemble.Helpers()) {
			return Lack("the helper bpf_"+assemble.Helpers()[n-1].Name, assemble.HelperSince(n))
		}
		return "this kernel has no helper number " + match[1]
	}
	if regexp.MustCompile(`(unknown func|cannot use helper) bpf_probe_read(_kernel)?(_str)?#`).MatchString(verdict) && lockdown.HidesKernelMemory() {
		return "lockdown=confidentiality forbids reading the kernel's memory"
	}
	return ""
}

// lackBehind is LackIn for the refusal of one of bpfsh's own programs.
func lackBehind(err error) string {
	var refused *ebpf.VerifierError
	if !errors.As(err, &refused) {
		return ""
	}
	return LackIn(strings.Join(refused.Log, "\n"))
}
