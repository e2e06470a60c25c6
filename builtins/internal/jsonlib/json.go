// Package jsonlib declares the json module.
package jsonlib

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/memory"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	module := globals.Module(api.Doc{
		Signature: "json",
		Text:      "JSON, with ints of any size intact.",
		Example:   `print(json.decode(json.encode({"reads": 1 << 63})))`,
	})
	module.Func(api.Doc{
		Signature: "encode(x)",
		Text: "Any bpfsh value as JSON, with keys sorted. Bytes become a string of hex digits, and a byte of a string that is not UTF-8 " +
			"becomes the text `\\xNN`. A key that is not a string becomes its own JSON as text; if that name is taken, it gains ` (2)`.",
		Example: `print(json.encode({("dd", 1): [3, 4], 7: b"\x01\xff"}))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var x starlark.Value
		if err := call.Unpack(&x); err != nil {
			return nil, err
		}
		text, err := render.StrictJSON(x)
		return starlark.String(text), err
	})
	module.Func(api.Doc{
		Signature: `encode_indent(x, prefix="", indent="\t")`,
		Text:      "`json.encode` with a line for each element.",
		Example:   `print(json.encode_indent({"cpus": [0, 1]}, indent = "  "))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var x starlark.Value
		prefix, indent := "", "\t"
		if err := call.Unpack(&x, &prefix, &indent); err != nil {
			return nil, err
		}
		text, err := render.StrictJSON(x)
		if err != nil {
			return nil, err
		}
		return indentJSON(text, prefix, indent)
	})
	module.Func(api.Doc{
		Signature: `indent(text, prefix="", indent="\t")`,
		Text:      "Lays out JSON text with a line for each element.",
		Example:   `print(json.indent("[1, 2]", indent = "  "))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var text string
		prefix, indent := "", "\t"
		if err := call.Unpack(&text, &prefix, &indent); err != nil {
			return nil, err
		}
		text, err := source.WithoutBOM(text)
		if err != nil {
			return nil, err
		}
		return indentJSON([]byte(text), prefix, indent)
	})
	module.Func(api.Doc{
		Signature: "decode(text, default=...)",
		Text:      "The value that JSON text stands for, with or without a byte order mark. Invalid text is an error, unless there is a `default` to return.",
		Example:   `print(json.decode('{"pid": 1}')["pid"], json.decode("{", default = None))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var text string
		var fallback starlark.Value
		if err := call.Unpack(&text, &fallback); err != nil {
			return nil, err
		}
		value, err := decodeJSON(call, text)
		if err != nil && fallback != nil && !errors.Is(err, memory.ErrExhausted) {
			return fallback, nil
		}
		return value, err
	})
}

func indentJSON(text []byte, prefix, indent string) (starlark.Value, error) {
	var lines, indents uint64
	for depth := range lineDepths(string(text)) {
		lines, indents = lines+1, indents+uint64(max(depth, 0))
	}
	if err := cmp.Or(memory.Check(lines, uint64(len(prefix))), memory.Check(indents, uint64(len(indent)))); err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err := json.Indent(&indented, text, prefix, indent)
	return starlark.String(indented.String()), err
}

// decodeJSON bounds the nesting, which the decoder's recursion does not.
func decodeJSON(call *api.Call, text string) (starlark.Value, error) {
	const mostDepth = 10000
	text, err := source.WithoutBOM(text)
	if err != nil {
		return nil, err
	}
	var parts uint64
	for depth := range lineDepths(text) {
		if parts++; depth > mostDepth {
			return nil, fmt.Errorf("the text is nested more than %d deep", mostDepth)
		}
	}
	const leastPartSize = 16
	if err := memory.Check(parts, leastPartSize); err != nil {
		return nil, err
	}
	return starjson.Module.Members["decode"].(starlark.Callable).CallInternal(call.Thread, starlark.Tuple{starlark.String(text)}, nil)
}

// lineDepths yields the nesting after each bracket and comma, where indented JSON starts a line.
func lineDepths(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		depth, quoted := 0, false
		for i := 0; i < len(text); i++ {
			switch char := text[i]; {
			case char == '\\':
				i++
			case char == '"':
				quoted = !quoted
			case !quoted && strings.IndexByte("[{,}]", char) >= 0:
				depth += strings.Count("[{", text[i:i+1]) - strings.Count("}]", text[i:i+1])
				if !yield(depth) {
					return
				}
			}
		}
	}
}
