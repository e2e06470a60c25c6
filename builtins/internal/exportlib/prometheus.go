package exportlib

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/output/metrics"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const exporterExample = `calls = maps.counter()
program(lambda ctx: calls[ctx.arg0].add(), "rawtracepoint").run(args = [7])
exporter = export.prometheus({"calls_total": calls}, listen = "127.0.0.1:0", labels = {"calls_total": ["number"]})
`

var exporterClass = api.NewClass[*exporterValue](api.Doc{
	Signature: "exporter",
	Text:      "A server of metrics. It lasts until `close()` or the end of the script, even if nothing refers to it.",
	Example:   exporterExample + "print(exporter)",
})

func declarePrometheus() {
	exportModule.Func(api.Doc{
		Signature: `prometheus(metrics, listen="127.0.0.1:9435", labels={}, help={}, scale={})`,
		Text: "Serves aggregations at /metrics whenever the script waits, with every loss count beside them. `metrics` maps names to " +
			"aggregations, `labels` maps them to a name for each part of their keys, `help` to a description, and `scale` to a factor, " +
			"such as 1e-9 for nanoseconds as seconds. A counter is a " +
			"Prometheus counter if its name ends in `_total`, and else a gauge. Draining an aggregation does not reset its metrics.",
		Example: exporterExample + "print(exporter.text())",
	}, newExporter)
	exporterClass.Attr(api.Doc{Signature: "address", Text: "The HOST:PORT that it listens on.", Example: exporterExample + "print(exporter.address)"},
		func(e *exporterValue) (starlark.Value, error) { return starlark.String(e.server.Address()), nil })
	exporterClass.Method(api.Doc{Signature: "text()", Text: "What a scrape would get now.", Example: exporterExample + "print(exporter.text())"},
		func(e *exporterValue, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			page, err := e.page(call.Context())
			return starlark.String(page), err
		})
	exporterClass.Method(api.Doc{Signature: "close()", Text: "Stops serving and frees the port.", Example: exporterExample + "exporter.close()"},
		func(e *exporterValue, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			return nil, call.Release(e)
		})
}

type exporterValue struct {
	api.Object
	state   *script.State
	server  *metrics.Server
	metrics []*exportedMetric
	losses  *exportedLosses
	unwatch func()
	closed  bool
}

var (
	_ script.Consumer = (*exporterValue)(nil)
	_ script.Server   = (*exporterValue)(nil)
)

func newExporter(call *api.Call) (_ starlark.Value, err error) {
	var sources *starlark.Dict
	listen, labels, help, scale := "127.0.0.1:9435", new(starlark.Dict), new(starlark.Dict), new(starlark.Dict)
	if err := call.Unpack(&sources, &listen, &labels, &help, &scale); err != nil {
		return nil, err
	}
	e := &exporterValue{state: call.State}
	e.Object = exporterClass.Of(e)
	for _, name := range slices.Concat(labels.Keys(), help.Keys(), scale.Keys()) {
		if _, found, _ := sources.Get(name); !found {
			return nil, fmt.Errorf("labels=, help= or scale= names %s, which is not one of the metrics", name)
		}
	}
	writers := map[string]string{}
	for _, item := range sources.Items() {
		names, _, _ := labels.Get(item[0])
		text, _, _ := help.Get(item[0])
		factor, _, _ := scale.Get(item[0])
		m, err := newExportedMetric(item[0], item[1], names, text, factor)
		if err != nil {
			return nil, fmt.Errorf("metric %s: %w", item[0], err)
		}
		for _, name := range m.family.Names() {
			if other, taken := writers[name]; taken {
				return nil, fmt.Errorf("metrics %q and %q would both write %s; rename one", other, m.family.Name, name)
			}
			writers[name] = m.family.Name
		}
		e.metrics = append(e.metrics, m)
	}
	if e.server, err = metrics.Listen(listen, call.Wake); err != nil {
		return nil, err
	}
	for _, m := range e.metrics {
		m.source.Observe(m)
	}
	e.losses = newExportedLosses(e.metrics)
	e.unwatch = call.BeforeRelease(e.beforeRelease)
	call.Own(e)
	return e, nil
}

func (e *exporterValue) String() string {
	if e.closed {
		return "<closed exporter>"
	}
	return "<exporter at http://" + e.server.Address() + "/metrics>"
}

// Deliver also reports labels that do not fit a key which a later probe has set.
func (e *exporterValue) Deliver(thread *starlark.Thread) error {
	for _, m := range e.metrics {
		if m.fitted || m.source.Cells.Key() == nil {
			continue
		}
		if err := m.fitKey(); err != nil {
			return fmt.Errorf("export.prometheus: metric %q: %w", m.family.Name, err)
		}
	}
	e.Serve(script.Context(thread))
	return nil
}

func (e *exporterValue) Serve(ctx context.Context) {
	e.server.Answer(func() ([]byte, error) { return e.page(ctx) })
}

func (e *exporterValue) page(ctx context.Context) ([]byte, error) {
	if e.closed {
		return nil, errors.New("the exporter is closed")
	}
	var page metrics.Page
	for _, m := range e.metrics {
		live, err := m.read(ctx)
		if err != nil {
			return nil, fmt.Errorf("metric %q: %w", m.family.Name, err)
		}
		m.family.Write(&page, live)
	}
	for _, resource := range e.state.Resources() {
		e.losses.update(resource)
	}
	e.losses.write(&page)
	return page.Bytes(), nil
}

// beforeRelease takes the last counts of something that is about to be closed.
func (e *exporterValue) beforeRelease(resource io.Closer) {
	e.losses.retire(resource)
	for _, m := range e.metrics {
		if resource == m.source.Resource() {
			m.Drained(m.source.Summaries(context.Background()))
		}
	}
}

func (e *exporterValue) Close() error {
	e.closed = true
	e.unwatch()
	for _, m := range e.metrics {
		m.source.Forget(m)
	}
	return e.server.Close()
}
