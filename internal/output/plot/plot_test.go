package plot

import (
	"encoding/xml"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/output/profile"
)

// elements parses a picture strictly, and returns the attributes of its elements by name.
func elements(t *testing.T, svg string) map[string][]map[string]string {
	t.Helper()
	found := map[string][]map[string]string{}
	for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return found
		} else if err != nil {
			t.Fatalf("%v in\n%s", err, svg)
		}
		if element, ok := token.(xml.StartElement); ok {
			attributes := map[string]string{}
			for _, attribute := range element.Attr {
				attributes[attribute.Name.Local] = attribute.Value
			}
			found[element.Name.Local] = append(found[element.Name.Local], attributes)
		}
	}
}

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "\"'><evil/>]]>&\x00\x1b[2J\xff\uffff\u202e"
	caption := Caption{hostile, []string{hostile}}
	for _, svg := range []string{
		Bars([]Bar{{Label: hostile, Value: 1, Text: hostile}}, hostile, caption),
		Lines([]Series{{hostile, []Point{{1, 2}}}}, hostile, hostile, caption),
		Flame(&profile.Profile{Samples: []profile.Sample{{Labels: []string{hostile}, Weight: 1}}, Unit: hostile, Notes: caption.Notes}, hostile),
		Hist(nil, hostile, caption),
	} {
		if elements(t, svg)["evil"] != nil || strings.ContainsAny(svg, "\x1b\u202e") {
			t.Errorf("active text in\n%s", svg)
		}
	}
}

func TestBarsAreToScale(t *testing.T) {
	rects := elements(t, Bars([]Bar{{Value: 40}, {Value: 10}, {Value: -20}}, "", Caption{}))["rect"][1:]
	number := func(i int, name string) float64 { x, _ := strconv.ParseFloat(rects[i][name], 64); return x }
	for _, difference := range []float64{
		number(0, "width") - 4*number(1, "width"), number(0, "width") - 2*number(2, "width"), number(2, "x") + number(2, "width") - number(0, "x"),
	} {
		if math.Abs(difference) > 0.05 || number(0, "width") < 100 {
			t.Errorf("bars are %v", rects)
		}
	}
}

func TestFlameDiffComparesShares(t *testing.T) {
	of := func(weights map[string]int64) *profile.Profile {
		p := &profile.Profile{Unit: "samples"}
		for name, weight := range weights {
			p.Samples = append(p.Samples, profile.Sample{Labels: []string{name}, Weight: weight})
		}
		return p
	}
	before := of(map[string]int64{"same": 5, "gone": 5})
	svg, err := FlameDiff(before, of(map[string]int64{"same": 50, "new": 50}), "")
	for _, want := range []string{
		`gone \(50% to 0%, -50 points; 5 to 0 samples\).* width="277.50" .*#5096eb`,
		`new \(0% to 50%, \+50 points; 0 to 50 samples\).* width="277.50" .*#f05f4b`,
		`same \(50% to 50%, \+0 points; 5 to 50 samples\).* width="555.50" .*#e4e4e4`,
	} {
		if !regexp.MustCompile(want).MatchString(svg) {
			t.Errorf("no %s in\n%s%v", want, svg, err)
		}
	}
	if _, err := FlameDiff(before, of(nil), ""); err == nil {
		t.Error("an empty profile was compared")
	}
}

func TestTicks(t *testing.T) {
	for want, a := range map[string]axis{
		"0 1 2":                     newAxis(0, 2, true),
		"0 1":                       newAxis(0, 0, true),
		"-0.1 0 0.1 0.2 0.3":        newAxis(-0.05, 0.3, false),
		"0 500k 1,000k 1,500k":      newAxis(0, 1.4e6, true),
		"1,000,000 1,000,001":       newAxis(1e6, 1e6+1, true),
		"0 2e+19 4e+19 6e+19 8e+19": newAxis(0, 7e19, true),
	} {
		var labels []string
		for i := 0; i <= a.steps; i++ {
			_, label := a.tick(i)
			labels = append(labels, label)
		}
		if !slices.Equal(labels, strings.Fields(want)) {
			t.Errorf("got %v, want %s", labels, want)
		}
	}
}

func TestExtremeValuesStayFinite(t *testing.T) {
	for _, points := range [][]Point{{{-Largest, -Largest}, {Largest, Largest}}, {{1e18, 5e-324}}, {{0, 0}}, {{1, math.NaN()}}} {
		if svg := Lines([]Series{{Points: points}}, "", "", Caption{}); strings.Contains(svg, "NaN") || strings.Contains(svg, "Inf") {
			t.Errorf("%v gives\n%s", points, svg)
		}
	}
}
