package flagset

import (
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/render"
)

// Usage is the answer to --help.
func (s *Set) Usage(program, docstring string) string {
	synopsis := "Usage: " + program + " [FLAG...]"
	var rows [][2]string
	if s.args != nil {
		synopsis += " [ARG...]"
		rows = append(rows, [2]string{"ARG...", s.args.help()})
	}
	if s.command != nil {
		synopsis += " [-- COMMAND...]"
		rows = append(rows, [2]string{"COMMAND...", s.command.help()})
	}
	for _, f := range s.options {
		rows = append(rows, [2]string{f.form(), f.help()})
	}
	rows = append(rows, [2]string{"--help", "show this help"})

	var out strings.Builder
	out.WriteString(synopsis + "\n\n")
	if docstring != "" {
		out.WriteString(docstring + "\n\n")
	}
	width := 0
	for _, row := range rows {
		width = max(width, render.Width(row[0]))
	}
	for _, row := range rows {
		fmt.Fprintln(&out, strings.TrimRight("  "+render.PadRight(row[0], width)+"  "+row[1], " "))
	}
	return out.String()
}

func (f *flag) form() string {
	switch {
	case f.list:
		return f.spelling() + " " + strings.ToUpper(f.kind) + ",..."
	case !f.isSwitch():
		return f.spelling() + " " + strings.ToUpper(f.kind)
	case bool(f.fallback.Truth()):
		return "--[no-]" + strings.TrimLeft(f.spelling(), "-")
	}
	return f.spelling()
}

func (f *flag) help() string {
	if !f.fallback.Truth() {
		return f.description
	}
	values := []string{render.Text(f.fallback)}
	if list, ok := f.fallback.(*starlark.List); ok {
		values = nil
		for value := range list.Elements() {
			values = append(values, render.Text(value))
		}
	}
	separator := ","
	if f.name == "args" || f.name == "command" {
		separator = " "
	}
	return strings.TrimSpace(f.description + " (default: " + strings.Join(values, separator) + ")")
}
