package tracer

import (
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// A fileFollower attaches a link's code, while the script waits, in the files that its processes load later.
type fileFollower struct {
	link *Link
	call api.Call
	code Code
}

var _ script.Consumer = (*fileFollower)(nil)

func (l *Link) followFiles(call *api.Call, code Code) error {
	f := &fileFollower{l, *call, code}
	follows, err := l.Link.Follow(f.attach)
	if follows {
		l.follower = f
	}
	return err
}

func (f *fileFollower) attach(binary string, hooks []hook.Hook) error {
	code := f.code
	if !hook.IsPattern(binary) {
		code.binary = binary
	}
	return f.link.attachHooks(&f.call, code, hooks)
}

// Deliver implements script.Consumer.
func (f *fileFollower) Deliver(thread *starlark.Thread) error {
	f.call.Thread = thread
	f.link.Link.CatchUp()
	f.link.warn(f.call.State)
	return nil
}

// Close lets go of the code, and so of its maps.
func (f *fileFollower) Close() error {
	f.code = Code{}
	return nil
}
