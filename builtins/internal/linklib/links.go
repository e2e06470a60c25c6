package linklib

import (
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

func declareLinks(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "links()",
		Text: "The links of `attach` and `struct_ops` that are attached now, oldest first. A link stays attached when its variable " +
			"is given another value, as when a cell is run again, and this finds it.",
		Example: exampleLink + "for link in links():\n    link.detach()\nprint(links())",
	}, listLinks)
}

func listLinks(call *api.Call) (starlark.Value, error) {
	if err := call.Unpack(); err != nil {
		return nil, err
	}
	var attached []starlark.Value
	for _, resource := range call.Resources() {
		switch link := resource.(type) {
		case *tracer.Link:
			if !link.Detached() {
				attached = append(attached, newLinkValue(link))
			}
		case *structOpsValue:
			if link.registration.Registered() {
				attached = append(attached, link)
			}
		}
	}
	return starlark.NewList(attached), nil
}
