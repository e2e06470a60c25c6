package corelib

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/flagset"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declareFlags(globals *api.Module) {
	globals.Attr(api.Doc{
		Signature: "argv",
		Text:      "The script's name, followed by its arguments.",
		Example:   "print(argv[1:])",
	}, func(state *script.State) (starlark.Value, error) {
		words := make([]starlark.Value, len(state.Argv))
		for i, word := range state.Argv {
			words[i] = starlark.String(word)
		}
		return starlark.NewList(words), nil
	})
	globals.Func(api.Doc{
		Signature: "flags(**defaults)",
		Text: "Parses the script's arguments into a struct. Each keyword declares a flag, as `name = default` or `name = (default, \"description\")`, " +
			"and the default's type is the flag's: bool, int, float, string or a list. " +
			"For a flag that is None unless given, write the type itself: `pid = int`. " +
			"Such a flag may be given without a value if a third item has the text for that: `port = (int, \"description\", \"80\")`.\n\n" +
			"Users type `--min-us 5` or `--min-us=5` for `min_us`, `-p 5` for `p`, `--name` or `--no-name` for a bool, " +
			"and a list with commas or by repeating the flag. A list named `args` takes the positional arguments, " +
			"and one named `command` takes everything after `--`; without them, such arguments are refused.\n\n" +
			"`--help` prints the script's docstring and the flags, and exits. Bad usage exits with status 2.",
		Example: "options = flags(\n    interval = (1.0, \"seconds between reports\"),\n    pid = (int, \"trace only this process\"),\n" +
			"    command = ([], \"run this, and trace only it\"),\n)\nprint(options.interval, options.pid, options.command)",
	}, parseFlags)
}

func parseFlags(call *api.Call) (starlark.Value, error) {
	if len(call.Args) > 0 {
		return nil, errors.New("takes only named arguments, as in flags(count = 10)")
	}
	set, err := flagset.New(call.Kwargs)
	if err != nil {
		return nil, err
	}
	program := cmp.Or(call.Argv[0], "bpfsh")
	if program == "-e" || program == "-" {
		program = "bpfsh " + program
	}
	program = render.Escape(filepath.Base(program))
	values, err := set.Parse(call.Argv[1:])
	switch {
	case errors.Is(err, flagset.ErrHelp):
		main := call.Thread.CallFrame(call.Thread.CallStackDepth() - 1).Pos
		if _, err := io.WriteString(call.Stdout, set.Usage(program, call.Sources.Docstring(main))); err != nil {
			return nil, err
		}
		return nil, fault.Exit(fault.StatusSuccess)
	case err != nil:
		fmt.Fprintf(call.Stderr, "%s: %s\nRun it with --help for its usage.\n", program, render.Escape(err.Error()))
		return nil, fault.Exit(fault.StatusUsage)
	}
	return &structlib.Struct{Struct: starlarkstruct.FromStringDict(starlarkstruct.Default, values)}, nil
}
