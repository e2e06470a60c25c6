package reader

import (
	"bytes"
	"maps"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
)

// reason is why something was left out or changed.
type reason uint8

const (
	movedParameters reason = 1 + iota
	hiddenResults
	unnamedParameters
	untypedFunctions
	clonedFunctions
	changedClones
	undescribedFunctions
	conflictingFunctions
	namesakeFunctions
	goFunctions
	funcValues
	references
	memberPointers
	virtualBases
	variants
	complexTypes
	opaqueTypes
	reversedTypes
	hugeTypes
	unplacedMembers
	misplacedBitfields
	paddedAtomics
	incompleteMembers
	enumerators
	recursiveTypes
	renamed
	misplacedTags
	unknownKfuncFlags
	gnuAnnotations
	reasons
)

var descriptions = [reasons]string{
	movedParameters:      "functions left out, as their parameters are not passed the C way",
	hiddenResults:        "functions left out, as a pointer to their result comes before their parameters",
	changedClones:        "functions left out, as they exist only as clones that may have another prototype",
	conflictingFunctions: "function names left out, as they have several prototypes",
	unknownKfuncFlags:    "flags of kfuncs left out, as their set is sorted by BTF that cannot be read",
	unnamedParameters:    "functions left out, as a parameter has no name",
	untypedFunctions:     "functions left out, as their units describe no types",
	clonedFunctions:      "functions left out, as no symbol has their name (optimised clones, or stripped)",
	undescribedFunctions: "static functions left out, as no DWARF describes their code (merged with another, or built without -g)",
	namesakeFunctions:    "function names with several prototypes, of which the one at the lowest address is kept",
	goFunctions:          "Go functions left out, as their parameters are not passed the C way",
	funcValues:           "Go func types made void pointers",
	references:           "reference types made pointers",
	memberPointers:       "pointers to members made byte arrays",
	virtualBases:         "classes whose virtual bases are left out",
	variants:             "types whose variants are left out",
	complexTypes:         "complex types made arrays of two floats",
	opaqueTypes:          "types that BTF has no kind for, made byte arrays",
	reversedTypes:        "numbers of the other byte order made byte arrays",
	hugeTypes:            "types of variable or excessive size, left incomplete",
	unplacedMembers:      "members left out, as BTF cannot hold their place",
	misplacedBitfields:   "members left out, as the DWARF does not say at which bit they start",
	paddedAtomics:        "arrays left out of structs, as the DWARF does not give the size of their atomic elements",
	incompleteMembers:    "members left out, as their type is only declared",
	enumerators:          "enumerators left out, as BTF cannot hold them",
	recursiveTypes:       "types defined by themselves, cut with a void pointer",
	renamed:              "names changed into identifiers",
	misplacedTags:        "tags left out, as BTF has no place for them",
	gnuAnnotations:       "tags in GCC's form left out",
}

// misleads reports whether a function's parameters are not where its prototype says.
func (r reason) misleads() bool { return r == movedParameters || r == hiddenResults }

// Omission counts what BTF could not express, for one reason.
type Omission struct {
	What    string
	Count   int    // of distinct names
	Example string // the first of them in sorted order, if it has a name
}

// omissions holds sets of names, so that what many units repeat counts once.
type omissions [reasons]map[string]struct{}

func (o *omissions) add(why reason, name []byte) {
	if o[why] == nil {
		o[why] = map[string]struct{}{}
	}
	name = name[:min(len(name), cdecl.LongestBTFName)]
	if _, known := o[why][string(name)]; !known {
		o[why][string(name)] = struct{}{}
	}
}

func (o *omissions) absorb(other *omissions) {
	for why, names := range other {
		if o[why] == nil {
			o[why] = names
		} else {
			maps.Copy(o[why], names)
		}
	}
}

func (o *omissions) list() (list []Omission) {
	for why, names := range o {
		if len(names) == 0 {
			continue
		}
		entry := Omission{What: descriptions[why], Count: len(names)}
		if delete(names, ""); len(names) > 0 {
			first := slices.Min(slices.Collect(maps.Keys(names)))
			entry.Example = string(bytes.ReplaceAll([]byte(first), []byte{scopeMark}, []byte("::")))
		}
		list = append(list, entry)
	}
	return list
}

func (w *worker) omit(why reason, name uint32) { w.omitted.add(why, w.text(name)) }

// omitItem records a member or enumerator of the type being walked.
func (w *worker) omitItem(why reason, name uint32) { w.omitItemOf(why, w.pending[w.top.start], name) }

func (w *worker) omitItemOf(why reason, owner, name uint32) {
	w.joined = append(append(w.joined[:0], w.text(owner)...), '.')
	w.joined = append(w.joined, w.text(name)...)
	w.omitted.add(why, w.joined)
}

// omitTarget records a nameless type under the name of what it refers to.
func (w *worker) omitTarget(why reason, e *entry) {
	var target entry
	var name uint32
	if w.underlying(e, &target) {
		name = w.name(&target, slotName)
	}
	w.omit(why, name)
}
