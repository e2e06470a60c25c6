package oneliner

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Script is the translation of a one-liner.
type Script struct {
	// Notes tell the user what a name was taken for.
	Notes []string

	thread  *starlark.Thread
	globals starlark.StringDict
	members map[string]bool

	manyProbes              bool
	taken, loads            map[string]bool
	bareFields              map[source.Location]string
	declarations, functions text
	attachments, whole      text
}

// Translate makes the script for some probes, each of which runs only if all the filters hold.
// The thread is of the session that will run it, and globals are that session's.
func Translate(thread *starlark.Thread, globals starlark.StringDict, probes []Probe, filters []string) (*Script, error) {
	s := &Script{
		thread: thread, globals: globals, members: membersOfCurrent(), manyProbes: len(probes) > 1,
		taken: map[string]bool{"tool": true, "setup": true}, loads: map[string]bool{}, bareFields: map[source.Location]string{},
	}
	var conditions []*expression
	for i, filter := range filters {
		condition, err := s.parse("--where", i, len(filters), filter)
		if err != nil {
			return nil, err
		}
		if !condition.isOneValue() {
			return nil, misuse(syntax.Start(condition.body[len(condition.body)-1]), "--where takes one condition, such as ret == 0")
		}
		conditions = append(conditions, condition)
	}
	bodies := make([]*expression, len(probes))
	for i, probe := range probes {
		if probe.Expression == "" {
			continue
		}
		var err error
		if bodies[i], err = s.parse("expression", i, len(probes), probe.Expression); err != nil {
			return nil, err
		}
	}
	for i, probe := range probes {
		if err := s.addProbe(probe.Hooks, bodies[i], conditions); err != nil {
			return nil, err
		}
	}
	s.assemble(probes)
	return s, nil
}

// parse also keeps the script from using the expression's names.
func (s *Script) parse(what string, index, total int, code string) (*expression, error) {
	if total > 1 {
		what += fmt.Sprint(" ", index+1)
	}
	e, err := parse(&script.Of(s.thread).Sources, "<"+what+">", code)
	if err != nil {
		return nil, err
	}
	e.walk(func(node syntax.Node) bool {
		id, isName := node.(*syntax.Ident)
		if _, free := isFree(node); isName && !free && id.Binding != nil {
			if s.taken[id.Name] = true; slices.Contains([]string{"ctx", "current", "tool"}, id.Name) {
				err = misuse(id.NamePos, "the probe needs the name "+id.Name+"; choose another")
			}
		}
		return true
	})
	return e, err
}

func (s *Script) addProbe(hooks []hook.Hook, body *expression, conditions []*expression) error {
	code := written("tool.show_event(ctx)", nil)
	if body != nil {
		r := rewriter{Script: s, expression: body, hooks: hooks}
		if code = r.statements(); r.err != nil {
			return r.err
		}
	}
	for _, condition := range slices.Backward(conditions) {
		r := rewriter{Script: s, expression: condition, hooks: hooks}
		test := r.rewritten(span{0, len(condition.typed.trimmed()), condition.body[0].(*syntax.ExprStmt).X})
		if r.err != nil {
			return r.err
		}
		code = slices.Concat(test.between("if ", ":\n", test[0].from), code.indented())
	}
	name := "on_event"
	if len(hooks) == 1 && regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(hooks[0].Name) && hooks[0].Period == 0 {
		name = "on_" + strings.TrimLeft(hooks[0].Name, "_")
	}
	name = s.unused(name)
	s.functions = slices.Concat(s.functions, code.withoutTrailingSpace().indented().between("def "+name+"(ctx):\n", "\n\n", nil))
	list := hookList(hooks, quoted)
	if len(hooks) > 1 {
		list = "[" + list + "]"
	}
	s.attachments = append(s.attachments, written("tool.attach("+list+", "+name+")\n", nil)...)
	return nil
}

func hookList(hooks []hook.Hook, spell func(string) string) string {
	var spellings []string
	for _, h := range hooks {
		spellings = append(spellings, spell(h.String()))
	}
	return strings.Join(spellings, ", ")
}

func (s *Script) unused(name string) string {
	chosen := name
	for n := 2; s.taken[chosen]; n++ {
		chosen = fmt.Sprint(name, "_", n)
	}
	s.taken[chosen] = true
	return chosen
}

// declare adds a global with about this name.
func (s *Script) declare(name string, value text) string {
	name = s.unused(name)
	s.declarations = append(s.declarations, value.between(name+" = ", "\n", nil)...)
	return name
}

func (s *Script) note(text string) {
	if !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *Script) assemble(probes []Probe) {
	var hooks []hook.Hook
	for _, probe := range probes {
		hooks = append(hooks, probe.Hooks...)
	}
	head := `""` + quoted("Traces "+hookList(hooks, func(h string) string { return h })+".") + `""` + "\n\n"
	for _, name := range slices.Sorted(maps.Keys(s.loads)) {
		head += fmt.Sprintf("load(\"@bpfsh/%s.star\", %q)\n", loadable[name], name)
	}
	head += "load(\"@bpfsh/trace.star\", \"setup\")\n\ntool = setup()\n"
	s.whole = slices.Concat(written(head, nil), s.declarations, s.functions.between("\n", "", nil), s.attachments, written("tool.run()\n", nil))
}

// Source is the script's text.
func (s *Script) Source() string { return s.whole.String() }

// Locate finds what the user typed for a place in the script. The line is 0 if there is nothing.
func (s *Script) Locate(line, column int) source.Location {
	if at := s.whole.offset(line, column); at >= 0 && at < len(s.whole) && s.whole[at].from != nil {
		return *s.whole[at].from
	}
	return source.Location{}
}

// Advice is a sentence to add to an error at this place, or "".
func (s *Script) Advice(file string, line, column int, message string) string {
	for at, name := range s.bareFields {
		if at.File == file && at.Line == line && at.Column == column && strings.Contains(message, "has no ctx."+name) {
			return s.adviceOnField(name)
		}
	}
	return ""
}
