package helplib

import (
	"fmt"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// hookDoc is the help of the kind of hook that a name or a hook starts with.
func hookDoc(name string) (api.Doc, bool) {
	word, _, _ := strings.Cut(name, ":")
	kind, ok := hook.KindNamed(word)
	if !ok {
		return api.Doc{}, false
	}
	text := "A kind of hook. " + kind.Summary()
	if aliases := kind.Aliases(); len(aliases) > 0 {
		text += " It can also be written " + strings.Join(aliases, ", ") + "."
	}
	if kind.IsAttachable() {
		text += fmt.Sprintf(" `bpfsh list -v '%s:...'` shows such hooks, with what a probe finds in their `ctx`.", kind)
	}
	return api.Doc{Signature: kind.Usage(), Text: text}, true
}
