package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An Example is a script from the help or the docs, ready to run as a test.
//
// In Markdown, a comment such as <!-- test: guest brief --> before a python
// block marks it; api.Doc.Test takes the same words:
//
//	guest     run it only in a guest
//	brief     cut its wait, every and sleep calls short
//	continue  run it after the block before, whose marks it keeps
//	fails     it must end in an error
type Example struct {
	Name      string // stays the same when lines move
	Place     string
	Code      string
	GuestOnly bool
	Fails     bool
	brief     bool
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
		case word == "continue" && previous != nil:
			e.Code = previous.Code + e.Code
			e.GuestOnly, e.brief = e.GuestOnly || previous.GuestOnly, e.brief || previous.brief
		default:
			return fmt.Errorf("%s: bad test mark %q; the marks are guest, brief, fails and, after another block, continue", e.Place, word)
		}
	}
	// Registering kernel operations changes the whole machine.
	e.GuestOnly = e.GuestOnly || strings.Contains(e.Code, "struct_ops(")
	return nil
}

// DeclaredExamples returns each different example that help shows.
func DeclaredExamples() ([]Example, error) {
	var examples []Example
	for _, entry := range flatten(slices.Concat(Names(), Classes(), universe())) {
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

// MarkdownExamples returns the python blocks of a page.
func MarkdownExamples(name, page string) ([]Example, error) {
	var examples []Example
	var open, previous *Example
	var marks, margin string
	for i, line := range strings.Split(page, "\n") {
		text := strings.TrimSpace(line)
		switch words, isMark := strings.CutPrefix(text, "<!-- test:"); {
		case open != nil && text == "```":
			if err := open.mark(marks, previous); err != nil {
				return nil, err
			}
			examples = append(examples, *open)
			if !open.Fails {
				previous = open
			}
			open, marks = nil, ""
		case open != nil:
			open.Code += strings.TrimPrefix(line, margin) + "\n"
		case text == "```python":
			open = &Example{Name: fmt.Sprintf("%s#%d", name, len(examples)+1), Place: fmt.Sprintf("%s:%d", name, i+1)}
			margin, _, _ = strings.Cut(line, "`")
		case isMark:
			marks += " " + strings.TrimSuffix(words, "-->")
		case marks != "" && text != "":
			return nil, fmt.Errorf("%s:%d: a test mark must come just before a python block", name, i+1)
		}
	}
	if open != nil {
		return nil, fmt.Errorf("%s: the block is not closed", open.Place)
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
