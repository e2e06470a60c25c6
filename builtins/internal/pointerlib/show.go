package pointerlib

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

const (
	// A struct or an array that fits this width stays on one line.
	lineWidth = 80
	// These bound what is shown of one array, one string and one value.
	shownElements, shownText, shownParts = 16, 256, 10_000
	indent                               = "    "
)

// showPointer gives the type and the address and, for a struct, what is there.
func showPointer(p Place) string {
	text := "(" + render.EscapeName(btfbuilder.Name(btfbuilder.Pointer(p.BTF))) + ")" + showAddress(p)
	if target, _ := p.defined(); p.Address != 0 && len(target.members()) > 0 {
		return text + " " + showContents(target)
	}
	return text
}

func showInPlace(p Place) string {
	return "(" + render.EscapeName(btfbuilder.Name(p.BTF)) + ")" + showContents(p)
}

func showContents(p Place) string {
	if _, err := p.reader().Read(p.Address, 1); err != nil {
		return "<" + err.Error() + ">"
	}
	return new(printer).show(p)
}

// showAddress adds the string or the function that a pointer leads to.
func showAddress(p Place) string {
	if p.Address == 0 {
		return "NULL"
	}
	address := fmt.Sprintf("%#x", p.Address)
	if _, isCode := btf.UnderlyingType(p.BTF).(*btf.FuncProto); isCode {
		if symbol, _ := kallsyms.Lookup(p.Address); symbol.Name != "" {
			return address + " <" + render.Escape(symbol.Name) + ">"
		}
	} else if isByte(p.BTF) {
		if text, err := p.reader().String(p.Address, shownText+1); len(text) > shownText {
			return address + " " + starlark.String(text[:shownText]).String() + "..."
		} else if err == nil {
			return address + " " + starlark.String(text).String()
		}
	}
	return address
}

// printer shows one value. It follows no pointer to another struct.
type printer struct{ parts int }

func (pr *printer) show(p Place) string {
	if pr.parts++; pr.parts > shownParts {
		return "..."
	}
	value, err := p.Load()
	if err != nil {
		return "<" + err.Error() + ">"
	}
	var parts []string
	switch v := value.(type) {
	case *pointer:
		return showAddress(v.Place)
	case *structure:
		for _, m := range v.members() {
			parts = append(parts, render.EscapeName(m.Name)+" = "+pr.show(v.part(m)))
		}
		return enclose("{", parts, "}")
	case *array:
		size, _ := btfbuilder.Sizeof(v.layout.Type)
		for i := range min(v.Len(), shownElements) {
			parts = append(parts, pr.show(v.at(v.Address+uint64(i*size), v.layout.Type)))
		}
		if v.Len() > shownElements {
			parts = append(parts, fmt.Sprintf("... %d more", v.Len()-shownElements))
		}
		return enclose("[", parts, "]")
	case starlark.Int:
		return showInt(v, p.BTF)
	}
	return value.String()
}

// showInt gives an enum's constant by name, and what looks like an address in hex.
func showInt(n starlark.Int, typ btf.Type) string {
	if enum, ok := btf.As[*btf.Enum](typ); ok {
		for _, constant := range enum.Values {
			if same, _ := starlark.Equal(codec.EnumValue(enum, constant), n); same {
				return render.EscapeName(constant.Name)
			}
		}
	}
	if word, ok := n.Uint64(); ok && word>>63 != 0 {
		return fmt.Sprintf("%#x", word)
	}
	return n.String()
}

func enclose(opening string, parts []string, closing string) string {
	if flat := strings.Join(parts, ", "); len(flat) <= lineWidth && !strings.Contains(flat, "\n") {
		return opening + flat + closing
	}
	return opening + strings.ReplaceAll("\n"+strings.Join(parts, ",\n"), "\n", "\n"+indent) + ",\n" + closing
}
