package manual

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// An Example is a script from the help or the docs, ready to run as a test.
//
// In Markdown it is a python block, and a text block straight after that is its
// output. A console block is an example too: its lines that start with "$ " are
// shell commands, and the others are their output.
//
// A comment such as <!-- test: guest brief --> before the block marks it;
// api.Doc.Test takes the same words:
//
//	guest     run it only in a guest
//	brief     cut its wait, every and sleep calls short
//	continue  run it after the block before, whose marks it keeps
//	fails     it must end in an error, which is part of its output
//	varies    its output differs between runs or machines, so it is not compared
type Example struct {
	Name      string // stays the same when lines move
	Place     string
	Code      string
	Output    string // what the page says that it prints, if that is stable
	Shell     bool   // Code is for sh, not for bpfsh
	GuestOnly bool
	Fails     bool
	brief     bool
	continued bool
	varies    bool
}

// NeedsGuest reports whether a guest must run the example, because it is marked
// so or uses hooks that many kernels lack.
func (e Example) NeedsGuest() bool {
	return e.GuestOnly || slices.ContainsFunc([]string{`"kprobe`, `"kretprobe`, `"fentry`, `"fexit`},
		func(hook string) bool { return strings.Contains(e.Code, hook) })
}

func (e *Example) mark(words string, previous *Example) error {
	for word := range strings.FieldsSeq(strings.ReplaceAll(words, ",", " ")) {
		switch {
		case word == "guest":
			e.GuestOnly = true
		case word == "brief":
			e.brief = true
		case word == "fails":
			e.Fails = true
		case word == "varies":
			e.varies = true
		case word == "continue" && previous != nil && !e.Shell:
			e.continued = true
			e.Code = previous.Code + e.Code
			e.GuestOnly, e.brief = e.GuestOnly || previous.GuestOnly, e.brief || previous.brief
		default:
			return fmt.Errorf("%s: bad test mark %q; the marks are guest, brief, fails, varies and, after another block, continue", e.Place, word)
		}
	}
	// These change what the kernel does.
	for _, change := range []string{"struct_ops(", `"fmod_ret:`, `"lsm:`} {
		e.GuestOnly = e.GuestOnly || strings.Contains(e.Code, change)
	}
	return nil
}

// DeclaredExamples returns each different example that help shows.
func DeclaredExamples(globals *api.Module) ([]Example, error) {
	var examples []Example
	for _, entry := range flatten(slices.Concat(Names(globals), Classes(globals), universe())) {
		example := Example{Name: entry.Name(), Place: "the help of " + entry.Name(), Code: strings.Trim(entry.Example, "\n") + "\n"}
		if entry.Example == "" || slices.ContainsFunc(examples, func(e Example) bool { return e.Code == example.Code }) {
			continue
		}
		if err := example.mark(entry.Test, nil); err != nil {
			return nil, err
		}
		examples = append(examples, example)
	}
	return examples, nil
}

const briefWaits = `def brief_sleep(seconds): sleep(min(seconds, 0.1))
def brief_wait(seconds = None, until = None): wait(0.1, until)
def brief_every(seconds, until = None): return every(min(seconds, 0.1), spawn(["sleep", "0.25"]) if not until else until)
`

// Script is the example as a test runs it.
func (e Example) Script() string {
	if !e.brief {
		return e.Code
	}
	return briefWaits + regexp.MustCompile(`(?m)(^|[^.\w])(sleep|wait|every)\(`).ReplaceAllString(e.Code, "${1}brief_$2(")
}

// Args are the script's arguments. A tool waits inside its library, so it is
// cut short by its own flag.
func (e Example) Args() []string {
	if e.brief && strings.Contains(e.Code, `"@bpfsh/tool.star"`) {
		return []string{"--duration", "0.1"}
	}
	return nil
}

// Prints reports whether the page shows this output, or shows none to compare.
// A block that continues another shows only its own part.
func (e Example) Prints(output string) bool {
	return e.Output == "" || output == e.Output || e.continued && strings.HasSuffix(output, "\n"+e.Output)
}

// FileName is the name to save a script under: the one that its error shows, if any.
func (e Example) FileName() string {
	return cmp.Or(regexp.MustCompile(`(?m)^\w+\.star\b`).FindString(e.Output), "example.star")
}
