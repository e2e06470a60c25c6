package oneliner

import (
	"slices"
	"strings"

	"go.starlark.net/syntax"
)

type aggregator struct {
	variable, constructor string
	options               []string // which pass to the constructor
}

var aggregators = map[string]*aggregator{
	"count": {"counts", "counter", []string{"max_entries"}},
	"sum":   {"sums", "counter", []string{"max_entries"}},
	"stats": {"statistics", "stats", []string{"max_entries"}},
	"hist":  {"histogram", "hist", []string{"linear", "precision", "max_entries"}},
}

var bpftraceAggregators = map[string]string{
	"avg":   "stats(value)",
	"lhist": "hist(value, linear = (low, high, step))",
}

// widestValue keeps a declaration within 100 columns.
const widestValue = 85

// aggregation declares one, and gives the code that adds to it.
func (r *rewriter) aggregation(call *syntax.CallExpr, function string) text {
	kind, at := aggregators[function], r.place(call)
	positional, named := r.arguments(call)
	title, unit := function, ""
	var amount text
	if function != "count" {
		if len(positional) != 1 {
			r.refuse(call, "%s takes one value, as in %[1]s(ret) or %[1]s(ret, by = comm)", function)
			return text{}
		}
		if title += "(" + r.spelling(positional[0]) + ")"; title == function+"(elapsed)" {
			unit = `unit = "ns"`
		}
		amount, positional = r.rewritten(positional[0]), nil
	}
	var options []text
	for _, k := range named {
		switch {
		case k.name.Name == "by":
			positional = append(positional, k.span)
		case slices.Contains(kind.options, k.name.Name):
			options = append(options, r.typed[k.start:k.end].between(k.name.Name+" = ", "", r.place(k.name)))
		default:
			r.refuse(k.name, "%s has no %s; it takes by, %s", function, k.name.Name, strings.Join(kind.options, ", "))
		}
	}
	key, by := r.key(positional)
	if r.manyProbes {
		title += " on " + hookList(r.hooks, func(h string) string { return h })
	}
	args := []text{join(options, ", ").between("maps."+kind.constructor+"(", ")", at)}
	for _, arg := range []string{quoted(title), by, unit} {
		if arg != "" {
			args = append(args, written(arg, at))
		}
	}
	made := join(args, ", ").between("tool.summary(", ")", at)
	if len(made) > widestValue {
		made = join(args, ",\n    ").between("tool.summary(\n    ", ",\n)", at)
	}
	return slices.Concat(written(r.declare(kind.variable, made), at), key, amount.between(".add(", ")", at))
}

// key gives the index that picks a key's cell, and the argument that names its columns.
func (r *rewriter) key(arguments []span) (index text, by string) {
	var parts []text
	var columns []string
	for _, argument := range arguments {
		for _, part := range r.items(argument) {
			column := quoted(r.label(part))
			stored, namer := r.keyPart(part)
			if namer != "" {
				column = "(" + column + ", " + namer + ")"
			}
			parts, columns = append(parts, stored), append(columns, column)
		}
	}
	if parts == nil {
		return nil, ""
	}
	return join(parts, ", ").between("[", "]", parts[0][0].from), "by = [" + strings.Join(columns, ", ") + "]"
}
