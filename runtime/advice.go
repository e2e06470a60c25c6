package runtime

import (
	"regexp"
	"strings"

	"github.com/bpfsh/bpfsh/internal/source"
)

// adviceOnName says how to do here what a name means in bpftrace, C or Python.
func adviceOnName(name string) string {
	switch name {
	case "pid", "tid", "uid", "gid", "comm", "cpu", "kstack", "ustack":
		return "in a probe, write current." + name
	case "curtask":
		return "in a probe, write current.task"
	case "probe", "func":
		return "in a probe, current.hook is the hook that fired"
	case "retval":
		return "in a return probe, write ctx.ret"
	case "elapsed":
		return "in a return probe, ctx.elapsed is the call's time"
	case "args":
		return "a probe's arguments are members of its ctx, as in ctx.fd; the script's are in argv"
	case "count":
		return "make counts = maps.counter(), and in the probe write counts[key].add()"
	case "hist", "lhist", "stats", "avg":
		return "make a maps.hist() or a maps.stats(), and in the probe call its .add(value)"
	case "ksym":
		return "write kernel.symbol(address)"
	case "usym":
		return "write user.symbol(address)"
	case "delete":
		return "write the_map.pop(key)"
	case "system":
		return "the script runs commands with run([...])"
	case "sizeof":
		return "a type has a .size"
	case "true", "false":
		return "write " + strings.ToUpper(name[:1]) + name[1:]
	case "NULL", "null":
		return "a null pointer is 0"
	case "open":
		return "write os.read_file(path) or os.write_file(path, text)"
	}
	if digits, ok := strings.CutPrefix(name, "arg"); ok && digits != "" && strings.Trim(digits, "0123456789") == "" {
		return "in a probe, write ctx." + name
	}
	return ""
}

// foreignSyntax is what people bring from bpftrace and Python. A pattern is matched against
// the line of a syntax error, in which ‸ marks the error's place.
var foreignSyntax = []struct{ pattern, advice string }{
	{`^\s*BEGIN\b`, "there is no BEGIN: the script's top level runs first"},
	{`^\s*END\b`, "there is no END: put that code after wait()"},
	{`^\s*i(nterval)?‸?:‸?(s|ms|us|hz)\b`, "for an interval, write a loop such as: for _ in every(1):"},
	{`^\s*(\w+‸?:‸?[\w/*.]+.*\{|‸?@)`, `this looks like bpftrace; write attach("HOOK", function), and see docs/bpftrace.md`},
	{`\b(?i:r?f|fr)("[^"]*"|'[^']*')‸`, `there are no f-strings: write "%s" % x or "{}".format(x)`},
	{`\.‸?(load|from|in|is|class|pass|def|lambda|not|or|and|if|else|for|while|with|del|as|try|raise|global|return|break|continue|import)\b‸?`,
		`$1 is a keyword, so write that member as ["$1"]`},
	{`^\s*‸(import|from)\b`, `there is no import: os, json, math, time and the rest are always there, and load("FILE.star", "name") reads a file`},
	{`^\s*‸(try|except)\b`, "there is no try: write result, error = catch(lambda: ...)"},
	{`^\s*‸raise\b`, `there is no raise: write fail("message")`},
	{`&‸&|\|‸\||‸!\s*[\w(]`, "write and, or and not for &&, || and !"},
	{`\w‸?-‸?>‸?\w`, "a pointer's member is read with a dot"},
}

func adviceOnSyntax(at source.Location) string {
	line := []rune(at.Text)
	column := min(max(at.Column-1, 0), len(line))
	marked := string(line[:column]) + "‸" + string(line[column:])
	for _, foreign := range foreignSyntax {
		pattern := regexp.MustCompile(foreign.pattern)
		for _, match := range pattern.FindAllStringSubmatchIndex(marked, -1) {
			if strings.HasPrefix(foreign.pattern, "^") || strings.Contains(marked[match[0]:match[1]], "‸") {
				return "; " + string(pattern.ExpandString(nil, foreign.advice, marked, match))
			}
		}
	}
	return ""
}
