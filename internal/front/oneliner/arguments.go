// Package oneliner turns the hooks and expressions of `bpfsh trace` into a script.
package oneliner

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// Probe is an expression and the hooks that run it. Without an expression it shows each event.
type Probe struct {
	Hooks      []hook.Hook
	Expression string
}

// Split reads HOOK... EXPR HOOK... EXPR, where the last EXPR may be left out.
func Split(args []string) ([]Probe, error) {
	var probes []Probe
	var open Probe
	for _, arg := range args {
		if len(open.Hooks) > 0 && !isHook(arg) {
			if strings.TrimSpace(arg) == "" {
				return nil, fmt.Errorf("the expression for %s is empty; leave it out to see each event", open.Hooks[0])
			}
			open.Expression = arg
			probes, open = append(probes, open), Probe{}
			continue
		}
		for _, spelling := range splitAtCommas(arg) {
			h, err := hook.Parse(spelling)
			if err != nil {
				return nil, fmt.Errorf("%w%s", err, adviceOnHook(arg, len(probes) > 0))
			}
			open.Hooks = append(open.Hooks, h)
		}
	}
	if len(open.Hooks) > 0 {
		probes = append(probes, open)
	}
	return probes, nil
}

// isHook takes a misspelt kind for one too, as no statement starts with a word and a colon.
func isHook(arg string) bool {
	word, _, isSection := strings.Cut(arg, "/")
	_, isKind := hook.KindNamed(word)
	return isKind && isSection || regexp.MustCompile(`^\w+:\S`).MatchString(arg)
}

// splitAtCommas leaves those of a C++ function's parameters alone.
func splitAtCommas(list string) []string {
	var hooks []string
	start := 0
	for _, match := range regexp.MustCompile(`,\s*(\w+):[^:]`).FindAllStringSubmatchIndex(list, -1) {
		if _, isKind := hook.KindNamed(list[match[2]:match[3]]); isKind {
			hooks, start = append(hooks, list[start:match[0]]), match[2]
		}
	}
	return append(hooks, list[start:])
}

func adviceOnHook(arg string, afterExpression bool) string {
	switch {
	case strings.Contains(arg, "{"):
		return "\nThe hook and its expression are two arguments, as in: bpfsh trace t:raw_syscalls:sys_enter 'count(comm)'"
	case afterExpression && !isHook(arg):
		return "\nA hook takes one expression: quote it, and put ; between its statements. A command goes after --."
	}
	return ""
}
