package source

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"sync"
	"weak"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Dialect is the Starlark that bpfsh runs.
var Dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

// Set is the sources of one session. The zero value is empty.
//
// Its keys are a syntax.Position, which holds a pointer that is unique to one
// parse, so two parses of one file name do not collide.
type Set struct {
	texts     sync.Map // the position of no line in a parse, to a weak pointer to its *text
	functions sync.Map // the position of a def or lambda, to its node
	// recent keeps the latest texts, for the reports of code that has ended.
	recent [64]*text
	parses int

	namesUserAddresses bool
	origins            map[string]func(line, column int) Location
}

// text is the lines of one parse.
type text struct {
	firstLine int
	lines     []string
}

func textKey(pos syntax.Position) syntax.Position {
	pos.Line, pos.Col = 0, 0
	return pos
}

// Parse parses text and remembers it under name. Give KeepWhile the very tree
// that it returns, or Function will not find the functions in it.
func (s *Set) Parse(name string, text []byte) (*syntax.File, error) {
	return s.ParseAt(name, 1, text)
}

// ParseAt is Parse for the part of a file that starts at firstLine.
func (s *Set) ParseAt(name string, firstLine int, text []byte) (*syntax.File, error) {
	text, err := normalize(text)
	if err != nil {
		return nil, syntax.Error{Pos: syntax.MakePosition(&name, int32(firstLine), 1), Msg: err.Error()}
	}
	var file *syntax.File
	if err = checkUTF8(name, firstLine, text); err == nil {
		file, err = Dialect.Parse(name, syntax.FilePortion{Content: text, FirstLine: int32(firstLine), FirstCol: 1}, 0)
	}
	if unparsed := (syntax.Error{}); errors.As(err, &unparsed) {
		s.remember(unparsed.Pos, firstLine, string(text))
	}
	if err != nil || len(file.Stmts) == 0 {
		return file, err
	}
	s.remember(syntax.Start(file), firstLine, string(text))
	if err := checkNesting(file); err != nil {
		return nil, err
	}
	s.namesUserAddresses = s.namesUserAddresses || bytes.Contains(text, []byte("user.symbol"))
	return file, nil
}

// NamesUserAddresses reports whether user.symbol has been in any source so far.
func (s *Set) NamesUserAddresses() bool { return s.namesUserAddresses }

func (s *Set) remember(in syntax.Position, firstLine int, source string) {
	kept := &text{firstLine, strings.Split(source, "\n")}
	s.texts.Store(textKey(in), weak.Make(kept))
	forgetWith(kept, &s.texts, []syntax.Position{textKey(in)}, nil)
	s.keepRecent(kept)
}

func (s *Set) keepRecent(kept *text) {
	s.recent[s.parses%len(s.recent)] = kept
	s.parses++
}

func (s *Set) textAt(pos syntax.Position) *text {
	if found, ok := s.texts.Load(textKey(pos)); ok {
		return found.(weak.Pointer[text]).Value()
	}
	return nil
}

// forgetWith deletes keys from a table once owner is gone, and keeps a text till then.
func forgetWith[T any](owner *T, table *sync.Map, keys []syntax.Position, kept *text) {
	// A cleanup that held the session would keep the owner alive for ever.
	weakTable := weak.Make(table)
	runtime.AddCleanup(owner, func(*text) {
		if table := weakTable.Value(); table != nil {
			for _, key := range keys {
				table.Delete(key)
			}
		}
	}, kept)
}

func eachFunction(file *syntax.File, visit func(syntax.Position, syntax.Node)) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DefStmt:
			visit(node.Def, node)
		case *syntax.LambdaExpr:
			visit(node.Lambda, node)
		}
		return true
	})
}

// KeepWhile keeps the text and syntax trees of file until no function of the
// program compiled from it is left, so that a long session does not grow. Call
// ended when the program has run.
func (s *Set) KeepWhile(file *syntax.File, program *starlark.Program) (ended func()) {
	if len(file.Stmts) == 0 {
		return func() {}
	}
	var positions []syntax.Position
	eachFunction(file, func(pos syntax.Position, node syntax.Node) {
		s.functions.Store(pos, node)
		positions = append(positions, pos)
	})
	kept := s.textAt(syntax.Start(file))
	forgetWith(program, &s.functions, positions, kept)
	return func() { s.keepRecent(kept) }
}

// Generated says that the file of this name was made from other text, where origin finds its places.
func (s *Set) Generated(name string, origin func(line, column int) Location) {
	if s.origins == nil {
		s.origins = map[string]func(int, int) Location{}
	}
	s.origins[name] = origin
}

// Locate adds the text of its line to a position.
func (s *Set) Locate(pos syntax.Position) Location {
	if origin := s.origins[pos.Filename()]; origin != nil {
		return origin(int(pos.Line), int(pos.Col))
	}
	at := Location{File: pos.Filename(), Line: int(pos.Line), Column: int(pos.Col)}
	if kept := s.textAt(pos); kept != nil && at.Line >= kept.firstLine && at.Line-kept.firstLine < len(kept.lines) {
		at.Text = kept.lines[at.Line-kept.firstLine]
	}
	return at
}

// Function returns the resolved syntax tree of a def or lambda.
func (s *Set) Function(fn *starlark.Function) (*resolve.Function, bool) {
	var resolved any
	node, _ := s.functions.Load(fn.Position())
	runtime.KeepAlive(fn)
	switch node := node.(type) {
	case *syntax.DefStmt:
		resolved = node.Function
	case *syntax.LambdaExpr:
		resolved = node.Function
	}
	tree, ok := resolved.(*resolve.Function)
	return tree, ok
}
