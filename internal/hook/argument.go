package hook

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Argument finds what a probe on h reads as ctx.NAME. A tracepoint's own field
// named ret or arg0 comes before the general meaning of those names.
func (c Context) Argument(h Hook, name string) (Argument, error) {
	if name == GoroutineArgument && h.Offset != 0 {
		return Argument{}, fmt.Errorf("%s is inside a function, where the stack has moved; a call is known at its entry and its return", h)
	} else if name == GoroutineArgument {
		return *cmp.Or(c.Goroutine, &Argument{Name: name, Unavailable: "it is not Go code"}), nil
	}
	if name == ReturnSizeArgument && c.Inside {
		return Argument{}, fmt.Errorf("%s is inside a function's code, with no return of its own; a call is known at its entry and its return", h)
	}
	if name == AllArguments {
		return Argument{Name: name, Items: c.Fields()}, nil
	}
	implicit := c.Implicit[name]
	// Like ret, elapsed hides a parameter of its name, or a pattern would mix such values with times.
	if isIdentifier := !strings.Contains(name, " "); (!isIdentifier || name == "elapsed") && implicit != nil {
		return implicit(), nil
	} else if !isIdentifier {
		return Argument{}, fmt.Errorf("%s does not have %s", h, name)
	}
	if c.Typed != nil && !slices.ContainsFunc(c.Raw, func(raw Argument) bool { return raw.Name == name }) {
		c = c.Typed()
	}
	all := slices.Concat(c.Named, c.Raw)
	if c.Return != nil {
		result := *c.Return
		result.Name = "ret"
		if all = append(all, result); name == "ret" {
			return result, nil
		}
	}
	var names []string
	for _, arg := range all {
		if arg.Name == name {
			return arg, nil
		}
		names = append(names, arg.Name)
	}
	if implicit != nil {
		return implicit(), nil
	}
	advice := fault.Suggest(name, names)
	switch {
	case name == "elapsed":
		advice = "; it needs one " + joinKinds(", ", Kind.IsReturn) + " or sys_exit tracepoint"
	case name == "regs" || name == "ip":
		advice = "; only kprobes, uprobes, markers and perf events have the registers"
	case name == "ret" && !h.Kind.IsReturn():
		advice = "; a return value needs a " + joinKinds(", ", Kind.IsReturn) + " or sys_exit tracepoint"
	case len(c.Named) == 0 && c.Untyped != "":
		advice = ": " + c.Untyped
	case advice == "" && len(c.Named) > 0:
		advice = "; it has " + strings.Join(names[:len(c.Named)], ", ")
	}
	return Argument{}, fmt.Errorf("%s has no ctx.%s%s", h, name, advice)
}

// Fields lists what a probe can read by name, or else the raw arguments, and then the result.
func (c Context) Fields() []Argument {
	if c.Typed != nil {
		c = c.Typed()
	}
	unavailable := func(a Argument) bool { return a.Unavailable != "" || a.Name == "" }
	fields := slices.DeleteFunc(slices.Clone(c.Named), unavailable)
	if len(fields) == 0 {
		fields = slices.Clone(c.Raw)
	}
	if c.Return != nil {
		result := *c.Return
		result.Name = "ret"
		fields = append(slices.DeleteFunc(fields, func(a Argument) bool { return a.Name == result.Name }), result)
	}
	return slices.DeleteFunc(fields, unavailable)
}
