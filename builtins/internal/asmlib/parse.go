package asmlib

import (
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

func declareParse() {
	asmModule.Func(api.Doc{
		Signature: `parse(text, maps={}, entry=None, file="<asm>")`,
		Text: "Turns text into a list of instructions. It takes what the verifier's log, `llvm-objdump -dr` and `disassemble()` print, " +
			"and the same with labels. Each instruction carries its line of the text, under the name `file`.\n\n" +
			"`maps` is a dict from the names in the text to maps, or the program whose listing it is. " +
			"`entry` picks a function from a text with several programs.",
		Example: `code = asm.parse("""
    r0 = *(u64 *)(r1 + 0)
    if r0 s>= 0 goto out
    r0 = -r0
out:
    exit
""")
print(program(code, "rawtracepoint").run([-42]))`,
	}, parseText)
}

func parseText(call *api.Call) (starlark.Value, error) {
	text := assemble.Text{File: "<asm>"}
	var maps mapsArg
	if err := call.Unpack(&text.Source, &maps, &text.Entry, &text.File); err != nil {
		return nil, err
	}
	if strings.Count(text.Source, "\n") > assemble.MaxLine {
		return nil, loader.ErrTooLong
	}
	text.Maps, text.Variables = maps.byName, maps.variables
	code, err := assemble.Parse(text)
	return listOf(code), err
}

// mapsArg is a dict of maps, or anything with instructions that have them.
type mapsArg struct {
	byName    map[string]assemble.Map
	variables map[string]bool
}

func (a *mapsArg) Unpack(value starlark.Value) error {
	switch value := value.(type) {
	case *starlark.Dict:
		a.byName, a.variables = map[string]assemble.Map{}, map[string]bool{}
		for key, item := range value.Entries() {
			name, ok := starlark.AsString(key)
			if !ok {
				return fmt.Errorf("got the key %s, want a map's name", key)
			}
			var m mapOperand
			if err := m.Unpack(item); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
			a.byName[name] = m
			_, a.variables[name] = m.Kernel().(*bpfmap.Global)
		}
		return nil
	case starlark.HasAttrs:
		if code, _ := value.Attr("instructions"); code != nil {
			return a.takeFrom(code)
		}
	}
	return fmt.Errorf("got %s, want a dict of maps, or a program that bpfsh loaded", value.Type())
}

func (a *mapsArg) takeFrom(code starlark.Value) error {
	flat, err := FlattenInstructions(code)
	if err != nil {
		return err
	}
	linked, err := assemble.Link(assemble.Split("main", flat, source.Location{}))
	if err == nil {
		a.byName = linked.Maps()
	}
	return err
}
