package exportlib

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/output/profile"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

const profileServerExample = stacks.Example + `server = export.pprof_server(stacks, listen = "127.0.0.1:0")` + "\n"

var profileServerClass = api.NewClass[*profileServer](api.Doc{
	Signature: "pprof_server",
	Text:      "A server of profiles. It lasts until `close()` or the end of the script, even if nothing refers to it.",
	Example:   profileServerExample + "print(server)",
})

func declareProfileServer() {
	exportModule.Func(api.Doc{
		Signature: `pprof_server(counter, listen="127.0.0.1:9436", unit="samples", hz=None)`,
		Text: "Serves profiles at " + profile.Path + "?seconds=N whenever the script waits. Each has what a `maps.counter` gained in " +
			"those seconds, 30 by default, whether or not the script drains it. Without a host, `listen` is on loopback. " +
			"With `hz`, the rate of sampling, a profile also has CPU time.",
		Example: profileServerExample + "print(server.url)",
	}, newProfileServer)
	profileServerClass.Attr(api.Doc{Signature: "url", Text: "What to give `go tool pprof`.", Example: profileServerExample + "print(server.url)"},
		func(s *profileServer) (starlark.Value, error) { return starlark.String(s.url()), nil })
	profileServerClass.Method(api.Doc{Signature: "close()", Text: "Stops serving and frees the port.", Example: profileServerExample + "server.close()"},
		func(s *profileServer, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			return nil, call.Release(s)
		})
}

type profileServer struct {
	api.Object
	server     *profile.Server
	source     *agglib.Aggregation
	unit       string
	period     time.Duration
	recordings []*recording
}

var (
	_ script.Consumer = (*profileServer)(nil)
	_ script.Server   = (*profileServer)(nil)
)

func newProfileServer(call *api.Call) (_ starlark.Value, err error) {
	var counter, rate starlark.Value
	listen, s := "127.0.0.1:9436", &profileServer{unit: "samples"}
	if err := call.Unpack(&counter, &listen, &s.unit, &rate); err != nil {
		return nil, err
	}
	if s.source, _ = counter.(*agglib.Aggregation); s.source == nil || s.source.Cells.Layout().Kind.Form() != aggregate.Number {
		return nil, fmt.Errorf("got %s, want a maps.counter()", counter.Type())
	}
	if rate != nil {
		hz, _ := starlark.AsFloat(rate)
		if !(hz >= 1e-3 && hz <= 1e9) {
			return nil, fmt.Errorf("hz is %s, want a number from 0.001 to 1e9", rate)
		}
		s.period = time.Duration(float64(time.Second) / hz)
	}
	if s.server, err = profile.Listen(listen, call.Wake); err != nil {
		return nil, err
	}
	s.Object = profileServerClass.Of(s)
	s.source.Observe(s)
	call.Own(s)
	return s, nil
}

func (s *profileServer) url() string { return "http://" + s.server.Address() + profile.Path }

func (s *profileServer) String() string { return "<pprof_server at " + s.url() + ">" }

func (s *profileServer) Deliver(thread *starlark.Thread) error {
	s.Serve(script.Context(thread))
	return nil
}

func (s *profileServer) Serve(ctx context.Context) {
	s.server.Advance(func() (profile.Recording, error) {
		r := &recording{server: s, gains: new(starlark.Dict)}
		s.recordings = append(s.recordings, r)
		r.read(ctx, -1)
		return r, r.err
	})
}

// Drained keeps entries that are leaving the counter.
func (s *profileServer) Drained(entries entrylist.List, err error) {
	for _, r := range s.recordings {
		r.add(entries, err, 1)
	}
}

func (s *profileServer) Close() error {
	s.source.Forget(s)
	return s.server.Close()
}

// recording is the counter at the end, plus what was drained from it, less the counter at the start.
type recording struct {
	server *profileServer
	gains  *starlark.Dict
	lost   int64
	err    error
}

func (r *recording) read(ctx context.Context, sign int64) {
	lost, lostErr := r.server.source.Cells.Lost()
	r.lost += sign * int64(lost)
	entries, err := r.server.source.Summaries(ctx)
	r.add(entries, errors.Join(err, lostErr), sign)
}

func (r *recording) add(entries entrylist.List, err error, sign int64) {
	if r.err != nil || err != nil {
		r.err = errors.Join(r.err, err)
		return
	}
	for _, entry := range agglib.ScriptEntries(slices.Clone(entries)) {
		gain := entry.Value.(starlark.Int).Mul(starlark.MakeInt64(sign))
		if before, found, _ := r.gains.Get(entry.Key); found {
			gain = gain.Add(before.(starlark.Int))
		}
		if r.err = r.gains.SetKey(entry.Key, gain); r.err != nil {
			return
		}
	}
}

func (r *recording) Finish() (*profile.Profile, error) {
	ctx := context.Background() // the wait in which it began may be over
	if r.read(ctx, 1); r.err != nil {
		return nil, r.err
	}
	var entries entrylist.List
	for key, gain := range r.gains.Entries() {
		if gain.Truth() {
			entries = append(entries, entrylist.Entry{Key: key, Value: gain})
		}
	}
	p := &profile.Profile{Unit: r.server.unit, Period: r.server.period}
	if r.lost > 0 {
		p.Notes = []string{fmt.Sprintf("Incomplete: %d updates found no room in the counter.", r.lost)}
		if p.Unit == "samples" { // then each weighs 1, and the shares can be of the whole
			entries = append(entries, entrylist.Entry{Key: starlark.String("[lost: no room for the stack]"), Value: starlark.MakeInt64(r.lost)})
		}
	}
	return p, addSamples(ctx, p, entries)
}

func (r *recording) Close() {
	r.server.recordings = slices.DeleteFunc(r.server.recordings, func(other *recording) bool { return other == r })
}
