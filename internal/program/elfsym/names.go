package elfsym

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// IsMangled reports whether a name is in the form that C++ and Rust give to the linker.
func IsMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

// Printed is the name that stacks show. It keeps the parameters of C++ functions, which tell overloads apart.
func (f Function) Printed() string {
	if f.Go {
		return strings.TrimSuffix(f.Name, ".abi0")
	}
	name, _, _ := strings.Cut(f.Name, "@")
	return demangled(cmp.Or(name, f.Name))
}

func demangled(symbol string, options ...demangle.Option) (name string) {
	const longestName = 12 // as a power of two: a short symbol can expand without bound
	name = symbol
	defer func() { _ = recover() }() // the symbol is hostile text
	return demangle.Filter(symbol, append(options, demangle.MaxLength(longestName))...)
}

// Spelled is the name that hooks use: the printed one for C++ and Rust, and else the symbol,
// which an old version keeps too. So does a deleting destructor, which may call the plain one
// and is printed like it.
func (f Function) Spelled() string {
	if f.Go || !IsMangled(f.Name) || strings.Contains(f.Name, "@") {
		return f.Name
	}
	printed := f.Printed()
	if strings.HasSuffix(f.Name, "D0Ev") && strings.Contains(printed, "::~") {
		return f.Name
	}
	return printed
}

var abiTag = regexp.MustCompile(`\[abi:\w+\]`)

// Unqualified is Spelled without a C++ function's parameters, result and ABI tags.
// A compiler's copy of a function has no such name.
func (f Function) Unqualified() string { return f.shortened(demangle.NoParams) }

func (f Function) shortened(options ...demangle.Option) string {
	if f.Go || !IsMangled(f.Name) || strings.ContainsAny(f.Name, ".@") {
		return ""
	}
	return abiTag.ReplaceAllString(demangled(f.Name, options...), "")
}

// nameKey lets people space a name as they like, and leave out ABI tags.
func nameKey(name string) string {
	if strings.Contains(name, "[abi:") {
		name = abiTag.ReplaceAllString(name, "")
	}
	return strings.ReplaceAll(name, " ", "")
}

// Called returns the functions that a person means by a name: a symbol, a name as stacks print
// it, or every overload and instance of a C++ function whose parameters are left out.
func (f *File) Called(name string) []Function {
	if found := f.Named(name); len(found) > 0 {
		return found
	}
	if f.bySpelling == nil {
		f.bySpelling = f.index(func(function Function) []string { return []string{function.Spelled()} })
	}
	if found := f.bySpelling[nameKey(name)]; len(found) > 0 {
		return found
	}
	if f.byShortName == nil {
		f.byShortName = f.index(func(function Function) []string {
			return []string{function.Unqualified(), function.shortened(demangle.NoParams, demangle.NoTemplateParams)}
		})
	}
	return f.byShortName[nameKey(name)]
}

// index lists the mangled functions by some names of theirs. Aliases come once.
func (f *File) index(names func(Function) []string) map[string][]Function {
	index := map[string][]Function{}
	for _, function := range slices.Concat(f.WithPrefix("_R"), f.WithPrefix("_Z")) {
		for _, name := range names(function) {
			key := nameKey(name)
			if key != "" && !slices.ContainsFunc(index[key], func(other Function) bool { return other.Address == function.Address }) {
				index[key] = append(index[key], function)
			}
		}
	}
	return index
}
