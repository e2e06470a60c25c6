package flagset

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// ErrHelp means that the command line asked for the usage.
var ErrHelp = errors.New("help requested")

// Set is the flags of one script.
type Set struct {
	options []*flag
	// Lists of these two names take the positional arguments, and what follows --.
	args, command *flag
}

// New declares a flag for each pair of a name and a default.
func New(declarations []starlark.Tuple) (*Set, error) {
	s := &Set{}
	for _, pair := range declarations {
		f, err := declare(string(pair[0].(starlark.String)), pair[1])
		switch {
		case err != nil:
			return nil, err
		case f.list && f.name == "args":
			s.args = f
		case f.list && f.name == "command":
			s.command = f
		default:
			s.options = append(s.options, f)
		}
	}
	return s, nil
}

// Parse returns the value of every flag by its name.
func (s *Set) Parse(words []string) (starlark.StringDict, error) {
	p := parser{s, words, starlark.StringDict{}}
	for len(p.words) > 0 {
		if err := p.step(); err != nil {
			return nil, err
		}
	}
	for _, f := range append([]*flag{s.args, s.command}, s.options...) {
		if f != nil && !p.values.Has(f.name) {
			p.values[f.name] = f.fallback
		}
	}
	return p.values, nil
}

type parser struct {
	*Set
	words  []string
	values starlark.StringDict
}

func (p *parser) take() (word string) {
	word, p.words = p.words[0], p.words[1:]
	return word
}

func (p *parser) step() error {
	word := p.take()
	if word == "--" {
		target := p.command
		if target == nil {
			target = p.args
		}
		for len(p.words) > 0 {
			if err := p.positional(target, p.take()); err != nil {
				return err
			}
		}
		return nil
	}
	if _, err := strconv.ParseFloat(word, 64); err == nil || word == "-" || !strings.HasPrefix(word, "-") {
		return p.positional(p.args, word)
	}
	return p.option(word)
}

func (p *parser) positional(f *flag, word string) error {
	switch {
	case f == nil && p.command != nil:
		return fmt.Errorf("unexpected argument %q; a command goes after --", word)
	case f == nil:
		return fmt.Errorf("unexpected argument %q", word)
	}
	if err := p.store(f, word); err != nil {
		return fmt.Errorf("an argument %w", err)
	}
	return nil
}

func (p *parser) option(word string) error {
	spelled, text, hasText := strings.Cut(word, "=")
	name := strings.ReplaceAll(strings.TrimPrefix(spelled[1:], "-"), "-", "_")
	f := p.find(name)
	switch negated := p.find(strings.TrimPrefix(name, "no_")); {
	case f == nil && (name == "help" || name == "h"):
		return ErrHelp
	case f == nil && negated != nil && negated.isSwitch() && !hasText:
		f, text = negated, "false"
	case f == nil:
		known := []string{"--help"}
		for _, f := range p.options {
			known = append(known, f.spelling())
		}
		return fmt.Errorf("unknown flag %s%s", spelled, fault.Suggest(spelled, known))
	case hasText:
	case f.isSwitch():
		text = "true"
	case len(p.words) == 0 || strings.HasPrefix(p.words[0], "--"):
		if f.bare == nil {
			return fmt.Errorf("%s needs a value", spelled)
		}
		text = string(f.bare.(starlark.String))
	default:
		text = p.take()
	}
	texts := []string{text}
	if f.list {
		p.list(f)
		texts = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
	}
	for _, text := range texts {
		if err := p.store(f, text); err != nil {
			return fmt.Errorf("%s %w", spelled, err)
		}
	}
	return nil
}

func (s *Set) find(name string) *flag {
	for _, f := range s.options {
		if f.name == name {
			return f
		}
	}
	return nil
}

func (p *parser) store(f *flag, text string) error {
	value, err := f.convert(text)
	switch {
	case err != nil:
		return err
	case f.list:
		return p.list(f).Append(value)
	}
	p.values[f.name] = value
	return nil
}

// list returns the values given so far, which replace the default.
func (p *parser) list(f *flag) *starlark.List {
	if !p.values.Has(f.name) {
		p.values[f.name] = starlark.NewList(nil)
	}
	return p.values[f.name].(*starlark.List)
}
