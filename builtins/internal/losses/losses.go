// Package losses tracks which losses of a stream or an aggregation a script has seen.
package losses

import (
	"cmp"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Seen remembers which losses of a stream or an aggregation the script has seen.
type Seen struct {
	What  string // the object, by its name and the line that made it
	Count uint64
}

func Of(call *api.Call, kind, name string) Seen {
	at := call.Caller()
	if name != "" {
		kind += " " + starlark.String(name).String()
	}
	return Seen{What: fmt.Sprintf("the %s made at %s:%d", kind, cmp.Or(at.File, "?"), at.Line)}
}

func (l *Seen) Look(lost uint64, err error) (starlark.Value, error) {
	l.Count = max(l.Count, lost)
	return starlark.MakeUint64(lost), err
}
