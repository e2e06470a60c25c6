package manual

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

const pageWidth = 80

// Overview is the page that lists every predeclared name.
func Overview(globals *api.Module) string {
	var modules, others []Entry
	for _, entry := range Names(globals) {
		if entry.Members != nil {
			modules = append(modules, entry)
		} else {
			others = append(others, entry)
		}
	}
	return wrap("", "bpfsh runs Starlark, a dialect of Python. help(x) describes a builtin, a module, a function or a value; "+
		`help("NAME") looks one up by name, as in help("child.wait").`) +
		"\nModules:\n" + index(modules, "") + "\nFunctions and values:\n" + index(others, "") +
		"\nFrom Starlark:\n" + wrap("  ", strings.Join(starlark.Universe.Keys(), " "))
}

// Find returns the pages of a name such as "maps.hash" or "child.wait".
func Find(globals *api.Module, name string) (string, error) {
	var pages, known []string
	for _, entry := range flatten(slices.Concat(Names(globals), Classes(globals), universe())) {
		if known = append(known, entry.Name()); entry.Name() == name {
			pages = append(pages, entry.page())
		}
	}
	if pages == nil {
		return "", fmt.Errorf("nothing is named %q%s", name, fault.Suggest(name, known))
	}
	return strings.Join(pages, "\n"), nil
}

// Page is the help of something that is not declared in a module.
func Page(doc api.Doc) string { return Entry{Doc: doc}.page() }

// Describe returns the page of a value.
func Describe(globals *api.Module, value starlark.Value) string {
	switch value := value.(type) {
	case *api.Function:
		doc := value.Doc()
		doc.Signature = value.Name() + strings.TrimPrefix(doc.Signature, doc.Name())
		return Entry{Doc: doc}.page()
	case interface {
		Doc() api.Doc
		Members() []api.Doc
	}:
		return classEntry(value.Doc(), value.Members()).page()
	case *starlark.Function:
		page := signature(value) + "\n\n"
		if text := source.Dedent(value.Doc()); text != "" {
			page += indented("    ", text) + "\n"
		}
		return render.EscapeLines(page + fmt.Sprintf("    Defined at %s.\n", value.Position()))
	case *starlark.Builtin:
		if receiver := value.Receiver(); receiver != nil {
			return fmt.Sprintf("%s.%s(...)\n\n    A method of Starlark's %[1]s; see\n    %[3]s\n", receiver.Type(), value.Name(), specification)
		}
		if page, err := Find(globals, value.Name()); err == nil {
			return page
		}
	}
	page := "A value of type " + value.Type() + ".\n"
	if object, ok := value.(starlark.HasAttrs); ok && len(object.AttrNames()) > 0 {
		page += "\nMembers:\n" + wrap("  ", strings.Join(object.AttrNames(), " "))
	}
	return render.EscapeLines(page)
}

func (e Entry) page() string {
	page := e.Signature + "\n\n" + wrap("    ", e.Text)
	if e.Members != nil {
		page += "\nMembers:\n" + index(e.Members, e.Name()+".")
	}
	if e.Example != "" {
		page += "\nExample:\n" + indented("    ", e.Example)
	}
	return page
}

// index gives each entry a short name and its summary.
func index(entries []Entry, prefix string) string {
	names, width := make([]string, len(entries)), 0
	for i, entry := range entries {
		if names[i] = strings.TrimPrefix(entry.Name(), prefix); entry.Name() != entry.Signature {
			names[i] += "()"
		}
		width = max(width, len(names[i]))
	}
	var out strings.Builder
	margin := strings.Repeat(" ", width+4)
	for i, entry := range entries {
		text := strings.TrimPrefix(wrap(margin, entry.summary()), margin)
		out.WriteString("  " + render.PadRight(names[i], width+2) + text)
	}
	return out.String()
}

// wrap fills each paragraph of text, but keeps list items and indented lines apart.
func wrap(margin, text string) string {
	var out strings.Builder
	line := ""
	end := func() {
		if line != "" {
			out.WriteString(margin + line + "\n")
		}
		line = ""
	}
	for given := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		if given == "" || strings.HasPrefix(given, "    ") || strings.HasPrefix(given, "|") {
			end()
			out.WriteString(indented(margin, given))
			continue
		}
		if strings.HasPrefix(given, "- ") {
			end()
		}
		for word := range strings.FieldsSeq(given) {
			if len(margin)+render.Width(line)+1+render.Width(word) > pageWidth {
				end()
			}
			line = strings.TrimPrefix(line+" "+word, " ")
		}
	}
	end()
	return out.String()
}

func indented(margin, text string) string {
	var out strings.Builder
	for line := range strings.SplitSeq(strings.Trim(text, "\n"), "\n") {
		out.WriteString(strings.TrimRight(margin+line, " ") + "\n")
	}
	return out.String()
}

// signature spells a def's parameters. Starlark lists *args and **kwargs last.
func signature(fn *starlark.Function) string {
	var parameters []string
	for i := range fn.NumParams() {
		name, _ := fn.Param(i)
		if fallback := fn.ParamDefault(i); fallback != nil {
			name += "=" + fallback.String()
		}
		parameters = append(parameters, name)
	}
	var kwargs []string
	pop := func() (last string) {
		last, parameters = parameters[len(parameters)-1], parameters[:len(parameters)-1]
		return last
	}
	if fn.HasKwargs() {
		kwargs = []string{"**" + pop()}
	}
	star := "*"
	if fn.HasVarargs() {
		star += pop()
	}
	if fn.HasVarargs() || fn.NumKwonlyParams() > 0 {
		parameters = slices.Insert(parameters, len(parameters)-fn.NumKwonlyParams(), star)
	}
	return fn.Name() + "(" + strings.Join(append(parameters, kwargs...), ", ") + ")"
}
