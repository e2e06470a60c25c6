package relib

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

var matchClass = api.NewClass[*match](api.Doc{
	Signature: "match",
	Text:      "Where a regular expression matched. A group is given by its number or its name, and 0 is the whole match.",
	Example:   `print(re.search(r"(?P<major>\d+)\.(\d+)", kernel.release).group("major"))`,
})

type match struct {
	api.Object
	re    *regexp.Regexp
	text  string
	spans []int // the start and the end of each group, or -1 for one that took no part
}

func newMatch(re *regexp.Regexp, text string, spans []int) *match {
	m := &match{re: re, text: text, spans: spans}
	m.Object = matchClass.Of(m)
	return m
}

func (m *match) String() string { return fmt.Sprintf("<match %s at %d>", m.group(0, nil), m.spans[0]) }

func (m *match) group(i int, absent starlark.Value) starlark.Value {
	if m.spans[2*i] < 0 {
		return absent
	}
	return starlark.String(m.text[m.spans[2*i]:m.spans[2*i+1]])
}

func (m *match) groups(absent starlark.Value) starlark.Tuple {
	groups := make(starlark.Tuple, m.re.NumSubexp())
	for i := range groups {
		groups[i] = m.group(i+1, absent)
	}
	return groups
}

func groupIndex(re *regexp.Regexp, group starlark.Value) (int, error) {
	i, err := starlark.AsInt32(group)
	if name, ok := group.(starlark.String); ok {
		i, err = re.SubexpIndex(string(name)), nil
	}
	if err != nil || i < 0 || i > re.NumSubexp() {
		return 0, fmt.Errorf("the pattern has no group %s", group)
	}
	return i, nil
}

func declareMatch(globals *api.Module) {
	globals.AddClasses(matchClass.Kind)
	example := func(call string) string { return `print(re.search(r"(\d+)-(\d+)", "cpus 0-3").` + call + ")" }
	ofGroup := func(name, text string, get func(*match, int) starlark.Value) {
		matchClass.Method(api.Doc{Signature: name + "(group=0)", Pure: true, Text: text, Example: example(name + "(1)")}, func(m *match, call *api.Call) (starlark.Value, error) {
			var group starlark.Value = starlark.MakeInt(0)
			if err := call.Unpack(&group); err != nil {
				return nil, err
			}
			i, err := groupIndex(m.re, group)
			return get(m, i), err
		})
	}
	ofGroup("group", "The text of a group, or None if it took no part.", func(m *match, i int) starlark.Value { return m.group(i, starlark.None) })
	ofGroup("start", "Where a group starts, or -1 if it took no part.", func(m *match, i int) starlark.Value { return starlark.MakeInt(m.spans[2*i]) })
	ofGroup("end", "Where a group ends, or -1 if it took no part.", func(m *match, i int) starlark.Value { return starlark.MakeInt(m.spans[2*i+1]) })
	matchClass.Method(api.Doc{Signature: "groups()", Pure: true, Text: "A tuple of the groups from 1 on.", Example: example("groups()")},
		func(m *match, call *api.Call) (starlark.Value, error) { return m.groups(starlark.None), call.Unpack() })
}

var templateEscapes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)\$|\\(?:(\d+)|g<(\w+)>|.?)`) })

// goTemplate respells a replacement for Regexp.Expand, which would pass over a mistake in it.
func goTemplate(re *regexp.Regexp, replacement string) (template string, err error) {
	plain := map[string]string{"$": "$$", `\\`: `\`, `\n`: "\n", `\t`: "\t"}
	template = templateEscapes().ReplaceAllStringFunc(replacement, func(escape string) string {
		parts := templateEscapes().FindStringSubmatch(escape)
		name := parts[1] + parts[2]
		if name == "" {
			if plain[escape] == "" {
				err = fmt.Errorf(`the replacement has the unknown escape %s; write \\ for a backslash`, escape)
			}
			return plain[escape]
		}
		var group starlark.Value = starlark.String(name)
		if n, notNumber := strconv.Atoi(name); notNumber == nil {
			group = starlark.MakeInt(n)
		}
		i, missing := groupIndex(re, group)
		err = cmp.Or(err, missing)
		return fmt.Sprintf("${%d}", i)
	})
	return template, err
}
