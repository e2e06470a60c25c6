// Package relib declares the re module.
package relib

import (
	"fmt"
	"regexp"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/memory"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	declareMatch(globals)
	module := globals.Module(api.Doc{
		Signature: "re",
		Text: "Regular expressions, for the script. They have the syntax of Go and RE2: flags are written as in `(?i)`, and there are " +
			"no backreferences or lookarounds. Positions count bytes, as slices do.",
		Example: `print(re.search(r"MemTotal:\s+(\d+)", os.read_file("/proc/meminfo")).group(1))`,
	})
	matcher := func(name, anchored, text, example string) {
		module.Func(api.Doc{Signature: name + "(pattern, text)", Pure: true, Text: text, Example: example}, func(call *api.Call) (starlark.Value, error) {
			var pattern, text string
			if err := call.Unpack(&pattern, &text); err != nil {
				return nil, err
			}
			re, err := compiled(call, pattern) // alone first, so that an error quotes what was written
			if err == nil {
				re, err = compiled(call, fmt.Sprintf(anchored, pattern))
			}
			if err != nil {
				return nil, err
			}
			if spans := re.FindStringSubmatchIndex(text); spans != nil {
				return newMatch(re, text, spans), nil
			}
			return starlark.None, nil
		})
	}
	matcher("search", "%s", "The first `match` anywhere in the text, or None.", `print(re.search(r"\d+", "cpu12").group())`)
	matcher("match", `\A(?:%s)`, "A `match` at the start of the text, or None.", `print(re.match("vfs_", "vfs_read") != None)`)
	matcher("fullmatch", `\A(?:%s)\z`, "A `match` of the whole text, or None.", `print([name for name in os.listdir("/proc") if re.fullmatch(r"\d+", name)][0])`)
	module.Func(api.Doc{
		Signature: "findall(pattern, text)",
		Pure:      true,
		Text:      "A list with the text of each match, or of its group if the pattern has one, or a tuple of its groups if it has several.",
		Example:   `print(re.findall(r"(\w+)=(\d+)", "rbytes=4096 wbytes=0"))`,
	}, findAll)
	module.Func(api.Doc{
		Signature: "split(pattern, text, maxsplit=0)",
		Pure:      true,
		Text:      "The pieces of the text between matches, with the text of any groups between them. A `maxsplit` other than 0 limits the matches.",
		Example:   `print(re.split(r"[,\s]+", "a, b c"))`,
	}, split)
	module.Func(api.Doc{
		Signature: "sub(pattern, replacement, text, count=0)",
		Text: "The text with each match replaced, or only the first `count`. `replacement` is a function of the `match`, or a string in which " +
			"`\\1` or `\\g<name>` is a group and `\\\\` a backslash.",
		Example: `print(re.sub(r"(\w+)/\d+", r"\1", "kworker/3 ksoftirqd/0"))`,
	}, substitute)
	module.Func(api.Doc{
		Signature: "escape(text)",
		Pure:      true,
		Text:      "A pattern that matches exactly this text.",
		Example:   `print(re.escape("libc.so.6"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var text string
		err := call.Unpack(&text)
		return starlark.String(regexp.QuoteMeta(text)), err
	})
}

// recentPatterns spares a loop from compiling its pattern on each turn.
type recentPatterns map[string]*regexp.Regexp

func compiled(call *api.Call, pattern string) (*regexp.Regexp, error) {
	const mostKept = 64
	recent := script.Shared(call.State, func() recentPatterns { return recentPatterns{} })
	if re := recent[pattern]; re != nil {
		return re, nil
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	if len(recent) == mostKept {
		clear(recent)
	}
	recent[pattern] = re
	return re, nil
}

// matches finds the first count matches, or all of them if count is 0.
func matches(call *api.Call, pattern, text string, count int) ([]*match, error) {
	re, err := compiled(call, pattern)
	switch {
	case err != nil:
		return nil, err
	case count < 0:
		return nil, fmt.Errorf("the number of matches is %d, want 0 for all, or more", count)
	case count == 0:
		count = -1
	}
	var found []*match
	for _, spans := range re.FindAllStringSubmatchIndex(text, count) {
		found = append(found, newMatch(re, text, spans))
	}
	return found, nil
}

func findAll(call *api.Call) (starlark.Value, error) {
	var pattern, text string
	if err := call.Unpack(&pattern, &text); err != nil {
		return nil, err
	}
	found, err := matches(call, pattern, text, 0)
	items := make([]starlark.Value, len(found))
	for i, m := range found {
		if groups := m.re.NumSubexp(); groups > 1 {
			items[i] = m.groups(starlark.String(""))
		} else {
			items[i] = m.group(groups, starlark.String(""))
		}
	}
	return starlark.NewList(items), err
}

func split(call *api.Call) (starlark.Value, error) {
	var pattern, text string
	var count int
	if err := call.Unpack(&pattern, &text, &count); err != nil {
		return nil, err
	}
	found, err := matches(call, pattern, text, count)
	var pieces []starlark.Value
	end := 0
	for _, m := range found {
		pieces = append(append(pieces, starlark.String(text[end:m.spans[0]])), m.groups(starlark.None)...)
		end = m.spans[1]
	}
	return starlark.NewList(append(pieces, starlark.String(text[end:]))), err
}

func substitute(call *api.Call) (starlark.Value, error) {
	var pattern, text string
	var replacement starlark.Value
	var count int
	if err := call.Unpack(&pattern, &replacement, &text, &count); err != nil {
		return nil, err
	}
	re, err := compiled(call, pattern)
	if err != nil {
		return nil, err
	}
	replace, err := replacer(call.Thread, re, replacement)
	if err != nil {
		return nil, err
	}
	found, err := matches(call, pattern, text, count)
	if err != nil {
		return nil, err
	}
	var result []byte
	end := 0
	for _, m := range found {
		if result, err = replace(append(result, text[end:m.spans[0]]...), m); err != nil {
			return nil, err
		}
		if err := memory.Check(uint64(len(result)), 1); err != nil {
			return nil, err
		}
		end = m.spans[1]
	}
	return starlark.String(append(result, text[end:]...)), nil
}

// replacer returns a function that appends what takes the place of a match.
func replacer(thread *starlark.Thread, re *regexp.Regexp, replacement starlark.Value) (func([]byte, *match) ([]byte, error), error) {
	switch replacement := replacement.(type) {
	case starlark.String:
		template, err := goTemplate(re, string(replacement))
		return func(to []byte, m *match) ([]byte, error) { return re.ExpandString(to, template, m.text, m.spans), nil }, err
	case starlark.Callable:
		return func(to []byte, m *match) ([]byte, error) {
			result, err := starlark.Call(thread, replacement, starlark.Tuple{m}, nil)
			text, ok := result.(starlark.String)
			if err == nil && !ok {
				err = fmt.Errorf("the replacement function gave %s, want string", result.Type())
			}
			return append(to, text...), err
		}, nil
	}
	return nil, fmt.Errorf("for parameter replacement: got %s, want a string or a function", replacement.Type())
}
