package attach

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// IsLacking reports whether err means that the kernel lacks something or
// refuses it to everyone, as opposed to bpfsh lacking privileges.
func IsLacking(err error) bool {
	return errors.Is(err, fault.ErrUnsupported) && (!errors.Is(err, fs.ErrPermission) || errno.Capable(unix.CAP_SYS_ADMIN))
}

func notBuilt(what, option string) error {
	return fault.Unsupportedf("%s are not built into this kernel (%s); %s", what, option, errno.TryAnotherKernel)
}

// noSuch reports a name that does not exist, and the near ones that do.
func noSuch(h hook.Hook, what, name string, candidates []string) error {
	advice := fault.Suggest(name, candidates)
	if advice == "" {
		search := h
		search.Name, search.Offset = "*"+h.Name+"*", 0
		if h.Kind.IsCategorized() {
			search.Scope = "*"
		}
		advice = fmt.Sprintf("; search with bpfsh list '%s'", search)
	}
	return fmt.Errorf("%s: no such %s%s", h, what, advice)
}

func explain(err error, h hook.Hook) error { return errno.Explain(err, "attach to "+h.String()) }

// onlyExhaustion drops an error that says what the kernel lacks, and keeps one that is no answer.
func onlyExhaustion(err error) error {
	if errno.IsExhaustion(err) {
		return errno.Explain(err, "ask what the kernel offers")
	}
	return nil
}

func tooManyPrograms(h hook.Hook) error {
	return fmt.Errorf("%s already has the most programs that the kernel allows on one hook", h)
}
