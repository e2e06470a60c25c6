package manual

import (
	"fmt"
	"strings"
)

// A block is the text between two fences of a Markdown page.
type block struct {
	place, language, text string
	marks                 string
	adjoins               bool // only blank lines part it from the block before
}

func (b block) isExample() bool { return b.language == "python" || b.language == "console" }

func fencedBlocks(name, page string) ([]block, error) {
	var blocks []block
	var next block
	var open bool
	var margin string
	for i, line := range strings.Split(page, "\n") {
		text := strings.TrimSpace(line)
		language, isFence := strings.CutPrefix(text, "```")
		words, isMark := strings.CutPrefix(text, "<!-- test:")
		switch {
		case open && text == "```":
			blocks = append(blocks, next)
			next, open = block{adjoins: true}, false
		case open:
			next.text += strings.TrimPrefix(line, margin) + "\n"
		case isMark:
			next.marks += " " + strings.TrimSuffix(words, "-->")
		case text == "":
		case next.marks != "" && (!isFence || !block{language: language}.isExample()):
			return nil, fmt.Errorf("%s:%d: a test mark must come just before a python or console block", name, i+1)
		case isFence:
			next.place, next.language, open = fmt.Sprintf("%s:%d", name, i+1), language, true
			margin, _, _ = strings.Cut(line, "`")
		default:
			next.adjoins = false
		}
	}
	if open {
		return nil, fmt.Errorf("%s: the block is not closed", next.place)
	}
	return blocks, nil
}

// MarkdownExamples returns the python and console blocks of a page.
func MarkdownExamples(name, page string) ([]Example, error) {
	blocks, err := fencedBlocks(name, page)
	if err != nil {
		return nil, err
	}
	var examples []Example
	var previous *Example
	for i, b := range blocks {
		if !b.isExample() {
			continue
		}
		example := Example{Name: fmt.Sprintf("%s#%d", name, len(examples)+1), Place: b.place, Code: b.text}
		if b.language == "console" {
			example.Shell = true
			example.Code, example.Output = splitTranscript(b.text)
		} else if i+1 < len(blocks) && blocks[i+1].adjoins && blocks[i+1].language == "text" {
			example.Output = blocks[i+1].text
		}
		if err := example.mark(b.marks, previous); err != nil {
			return nil, err
		}
		if example.varies {
			example.Output = ""
		}
		examples = append(examples, example)
		if !example.Fails && !example.Shell {
			previous = &example
		}
	}
	return examples, nil
}

func splitTranscript(text string) (commands, output string) {
	for line := range strings.Lines(text) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			commands += command
		} else {
			output += line
		}
	}
	return commands, output
}
