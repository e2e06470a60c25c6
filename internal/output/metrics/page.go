// Package metrics turns aggregations into Prometheus's metrics, and serves them over HTTP.
package metrics

import (
	"bytes"
	"fmt"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/bpfsh/bpfsh/internal/script/render"
)

// Page is the answer to one scrape, in Prometheus's text format.
type Page struct{ bytes.Buffer }

// add writes a metric family. Every series must hold a value of that kind.
func (p *Page) add(name, help string, kind dto.MetricType, series []*dto.Metric) {
	help = render.Escape(help)
	if len(series) == 0 {
		// expfmt refuses an empty family, but a page should show what it will have.
		fmt.Fprintf(p, "# HELP %s %s\n", name, strings.ReplaceAll(help, `\`, `\\`))
		fmt.Fprintf(p, "# TYPE %s %s\n", name, strings.ToLower(kind.String()))
		return
	}
	family := &dto.MetricFamily{Name: &name, Help: &help, Type: &kind, Metric: series}
	_, _ = expfmt.MetricFamilyToText(p, family) // a Buffer cannot fail
}

// scalar is a series of a counter or of a gauge.
func scalar(kind dto.MetricType, labels Labels, value float64) *dto.Metric {
	if kind == dto.MetricType_COUNTER {
		return &dto.Metric{Label: labels.pairs(), Counter: &dto.Counter{Value: &value}}
	}
	return &dto.Metric{Label: labels.pairs(), Gauge: &dto.Gauge{Value: &value}}
}
