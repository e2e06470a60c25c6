package cgrouplib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const patternExample = `services = cgroup.pattern("/system.slice/*.service")
`

var patternClass = api.NewClass[*patternValue](api.Doc{
	Signature: "cgroup.pattern",
	Text:      "The cgroups whose paths match a pattern, whenever they are made.",
	Example:   patternExample + "print(services.find())",
})

func declarePattern() {
	cgroupModule.Func(api.Doc{
		Signature: "pattern(text, under=None)",
		Text: "Reads a pattern as `cgroup.find` does. It starts at the cgroup `under`, whose own path is taken as it is; " +
			"`\".\"` then stands for that path alone.",
		Example: patternExample + "print(services.find())",
	}, func(call *api.Call) (starlark.Value, error) {
		var text string
		var under Arg
		if err := call.Unpack(&text, &under); err != nil {
			return nil, err
		}
		pattern, err := parsePattern(text, under.Cgroup)
		if err != nil {
			return nil, err
		}
		p := &patternValue{pattern: pattern}
		p.Object = patternClass.Of(p)
		return p, nil
	})
	patternClass.Method(api.Doc{
		Signature: "matches(path)",
		Text:      "Whether a path from the hierarchy's root matches. The cgroup need not exist.",
		Example:   patternExample + `assert.true(services.matches("/system.slice/cron.service"))`,
	}, func(p *patternValue, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		return starlark.Bool(p.pattern.Matches(path)), nil
	})
	list := func(name, text string, find func(*cgroup.Pattern) ([]*cgroup.Cgroup, error)) {
		patternClass.Method(api.Doc{Signature: name, Text: text, Example: patternExample + "print(services." + name + ")"},
			func(p *patternValue, call *api.Call) (starlark.Value, error) {
				if err := call.Unpack(); err != nil {
					return nil, err
				}
				groups, err := find(p.pattern)
				return cgroupList(call.State, groups), err
			})
	}
	list("find()", "The cgroups that match now, in order of path.", (*cgroup.Pattern).Find)
	list("parents()", "The cgroups below which a match can be made, in order of path.", (*cgroup.Pattern).Parents)
	attr := func(name, text string, get func(*cgroup.Pattern) starlark.Value) {
		patternClass.Attr(api.Doc{Signature: name, Text: text, Example: patternExample + "print(services." + name + ")"},
			func(p *patternValue) (starlark.Value, error) { return get(p.pattern), nil })
	}
	attr("text", "The pattern, from the hierarchy's root.",
		func(p *cgroup.Pattern) starlark.Value { return starlark.String(p.Text) })
	attr("has_wildcards", "Whether it can match more than one path.",
		func(p *cgroup.Pattern) starlark.Value { return starlark.Bool(p.HasWildcards()) })
	attr("version", "1 or 2, for the hierarchy that it is in.",
		func(p *cgroup.Pattern) starlark.Value { return starlark.MakeInt(p.Version()) })
}

type patternValue struct {
	api.Object
	pattern *cgroup.Pattern
}

func (p *patternValue) String() string { return fmt.Sprintf("<cgroup pattern %q>", p.pattern.Text) }

func parsePattern(text string, under *cgroup.Cgroup) (*cgroup.Pattern, error) {
	if under != nil {
		return under.Pattern().Join(text)
	}
	hierarchy, err := cgroup.HierarchyOf(text)
	if err != nil {
		return nil, err
	}
	return hierarchy.Pattern(text)
}

func findCgroups(call *api.Call) (starlark.Value, error) {
	var text string
	if err := call.Unpack(&text); err != nil {
		return nil, err
	}
	pattern, err := parsePattern(text, nil)
	if err != nil {
		return nil, err
	}
	groups, err := pattern.Find()
	return cgroupList(call.State, groups), err
}

func cgroupList(state *script.State, groups []*cgroup.Cgroup) *starlark.List {
	values := make([]starlark.Value, len(groups))
	for i, group := range groups {
		values[i] = newCgroupValue(state, group)
	}
	return starlark.NewList(values)
}
