package plotlib

import (
	"fmt"
	"html"
	"regexp"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/exportlib"
	"github.com/bpfsh/bpfsh/builtins/internal/oslib"
	"github.com/bpfsh/bpfsh/internal/output/plot"
	"github.com/bpfsh/bpfsh/internal/output/profile"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

const examplePicture = `picture = plot.flame({("main", "parse"): 3, ("main", "print"): 1})` + "\n"

var plotModule = api.NewModule(api.Doc{
	Signature: "plot",
	Text:      "Pictures, as self-contained SVG. A notebook shows one that is the value of a cell.",
	Example:   examplePicture + `picture.save("flame.svg")`,
})

var pictureClass = api.NewClass[*pictureValue](api.Doc{
	Signature: "picture",
	Text:      "A picture of data as it was when plotted.",
	Example:   examplePicture + `picture.save("flame.svg")`,
})

type pictureValue struct {
	api.Object
	svg         string
	interactive bool
}

var _ api.Rich = (*pictureValue)(nil)

func declarePlot() {
	plotModule.Func(api.Doc{
		Signature: `flame(counter, title=None, unit="samples", baseline=None)`,
		Text: "A flame graph. In a browser, hovering shows a frame's share, a click zooms, and a box searches. " +
			"With `baseline`, an earlier profile, a frame is red if its share rose and blue if it fell. " + exportlib.ProfileInput,
		Example: stacks.Example + `plot.flame(stacks).save("flame.svg")`,
	}, func(call *api.Call) (starlark.Value, error) {
		var counter, baseline starlark.Value
		title, unit := "", "samples"
		if err := call.Unpack(&counter, &title, &unit, &baseline); err != nil {
			return nil, err
		}
		p, err := exportlib.ProfileOf(call, counter, unit)
		if err != nil {
			return nil, err
		}
		svg, err := flame(call, p, baseline, title)
		if err != nil {
			return nil, err
		}
		picture := newPicture(svg)
		picture.interactive = true
		return picture, nil
	})
	pictureClass.Method(api.Doc{
		Signature: "save(path)",
		Text:      "Writes the picture as an SVG file, atomically.",
		Example:   examplePicture + `picture.save("flame.svg")`,
	}, func(p *pictureValue, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		return nil, oslib.SaveFile(call, path, []byte(p.svg))
	})
}

func flame(call *api.Call, p *profile.Profile, baseline starlark.Value, title string) (string, error) {
	if baseline == nil {
		return plot.Flame(p, title), nil
	}
	before, err := exportlib.ProfileOf(call, baseline, p.Unit)
	if err != nil {
		return "", fmt.Errorf("baseline: %w", err)
	}
	return plot.FlameDiff(before, p, title)
}

func newPicture(svg string) *pictureValue {
	p := &pictureValue{svg: svg}
	p.Object = pictureClass.Of(p)
	return p
}

func (p *pictureValue) String() string { return `<picture: see it with .save("NAME.svg")>` }

// Plain is None, as the picture itself travels in Rich.
func (p *pictureValue) Plain() (starlark.Value, error) { return starlark.None, nil }

// Rich adds a frame for a picture with a script, which a notebook does not run in an image.
func (p *pictureValue) Rich() (map[string]string, error) {
	forms := map[string]string{"image/svg+xml": p.svg}
	if p.interactive {
		size := regexp.MustCompile(`viewBox="0 0 (\d+) (\d+)"`).FindStringSubmatch(p.svg)
		page := "<style>body{margin:0;overflow:hidden}svg{width:100%;height:auto}</style>" + p.svg
		forms["text/html"] = fmt.Sprintf(`<iframe sandbox="allow-scripts" style="border:0;width:100%%;max-width:%[1]spx;aspect-ratio:%[1]s/%s" srcdoc="%s"></iframe>`,
			size[1], size[2], html.EscapeString(page))
	}
	return forms, nil
}
