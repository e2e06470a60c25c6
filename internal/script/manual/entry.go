// Package manual makes help pages, the reference and the list of runnable
// examples, all from the declarations in package api.
package manual

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// An Entry is the help of one name, with the entries of its members.
type Entry struct {
	api.Doc // its Signature starts with the owner's name
	Members []Entry
}

// Names returns the entry of each predeclared name.
func Names(globals *api.Module) []Entry { return moduleMembers("", globals) }

// Classes returns the entry of each type of value.
func Classes(globals *api.Module) []Entry {
	var entries []Entry
	for _, kind := range globals.Classes() {
		entries = append(entries, classEntry(kind.Doc(), kind.Members()))
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries
}

func moduleMembers(prefix string, module *api.Module) []Entry {
	var entries []Entry
	for _, doc := range module.Members() {
		entry := Entry{Doc: doc}
		entry.Signature = prefix + doc.Signature
		if inner, ok := module.Inner(doc.Name()); ok {
			entry.Members = moduleMembers(entry.Name()+".", inner)
		}
		entries = append(entries, entry)
	}
	return entries
}

func classEntry(doc api.Doc, members []api.Doc) Entry {
	entry := Entry{Doc: doc}
	for _, member := range members {
		member.Signature = doc.Name() + "." + member.Signature
		entry.Members = append(entry.Members, Entry{Doc: member})
	}
	return entry
}

// flatten lists each entry, followed by its members.
func flatten(entries []Entry) []Entry {
	var all []Entry
	for _, entry := range entries {
		all = append(append(all, entry), flatten(entry.Members)...)
	}
	return all
}

// summary is the first sentence of the entry's text.
func (e Entry) summary() string {
	text, _, _ := strings.Cut(e.Text, "\n\n")
	text = strings.Join(strings.Fields(text), " ")
	if end := strings.Index(text, ". "); end >= 0 {
		return text[:end+1]
	}
	return text
}
