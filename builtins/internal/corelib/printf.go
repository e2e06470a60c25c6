package corelib

import (
	"errors"
	"fmt"
	"io"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declarePrintf(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "printf(format, *args)",
		Text: "Prints as `sprintf` formats, and adds no newline. Control characters and invalid UTF-8 in the arguments are shown as escapes, " +
			"so that text from a traced process cannot drive the terminal; a `%s` without a width or precision keeps newlines and tabs.",
		Example: `printf("%-16s %8d %6.2f%%\n", "dd", 1000, 12.5)`,
	}, func(call *api.Call) (starlark.Value, error) {
		text, err := applyFormat(call, render.EscapeLines)
		if err == nil {
			_, err = io.WriteString(call.Stdout, text)
		}
		return nil, err
	})
	globals.Func(api.Doc{
		Signature: "eprintf(format, *args)",
		Text:      "`printf` to standard error, for what is not part of the results.",
		Example:   `eprintf("%d CPUs to watch\n", len(kernel.cpus))`,
	}, func(call *api.Call) (starlark.Value, error) {
		text, err := applyFormat(call, render.EscapeLines)
		if err == nil {
			_, err = io.WriteString(call.Stderr, text)
		}
		return nil, err
	})
	globals.Func(api.Doc{
		Signature: "sprintf(format, *args)",
		Pure:      true,
		Text: "Formats as C does. The verbs are `%d %i %u %x %X %o %b %p` for ints, `%f %e %g` for numbers, `%c` for a character, " +
			"`%s` and `%r` for any value as `str` and `repr` show it, and `%%`. They take the flags `- + # 0`, a space and `'` (thousands separators), " +
			"a width in terminal columns and a precision; `*` takes either from an argument. No int is ever cut short. " +
			"A negative one keeps its sign, except that `%u`, `%p` and a length modifier, as in `%lx`, give its two's complement.",
		Example: `print(sprintf("%#06x %'d %.3s", 255, 1234567, "vfs_read"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		text, err := applyFormat(call, nil)
		return starlark.String(text), err
	})
}

func applyFormat(call *api.Call, escape func(string) string) (string, error) {
	if len(call.Kwargs) > 0 {
		return "", fmt.Errorf("unexpected keyword argument %s", call.Kwargs[0][0])
	}
	if len(call.Args) == 0 {
		return "", errors.New("missing argument for format")
	}
	text, ok := starlark.AsString(call.Args[0])
	if !ok {
		return "", fmt.Errorf("for parameter format: got %s, want string", call.Args[0].Type())
	}
	format, err := render.ParseFormat(text)
	if err != nil {
		return "", err
	}
	return format.Apply(call.Args[1:], escape)
}
