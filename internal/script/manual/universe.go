package manual

import "github.com/bpfsh/bpfsh/internal/script/api"

const specification = "https://github.com/google/starlark-go/blob/master/doc/spec.md"

// universe is the help of Starlark's own functions.
func universe() []Entry {
	var entries []Entry
	for _, row := range [][3]string{
		{"abs(x)", "A number without its sign.", "abs(-2)"},
		{"all(values)", "Whether every value is true.", "all([1, 0])"},
		{"any(values)", "Whether some value is true.", "any([1, 0])"},
		{"bool(x=False)", "Whether `x` is true. None, zero and empty values are not.", "bool([])"},
		{"bytes(x)", "The bytes of a string, or of a list of ints.", "bytes([104, 105])"},
		{"chr(code)", "The string of one code point.", "chr(65)"},
		{"dict(pairs=[], **entries)", "A new dict, which keeps the order of insertion.", `dict([("a", 1)], b = 2)`},
		{"dir(x)", "The names of a value's attributes and methods.", "dir(os)"},
		{"enumerate(values, start=0)", "A list of (index, value) pairs.", `enumerate(["a", "b"])`},
		{`fail(*args, sep=" ")`, "Raises an error with this message.", `catch(lambda: fail("no such device"))`},
		{"float(x=0.0)", "A number or a string as a float.", `float("1.5")`},
		{"getattr(x, name, default=...)", "The attribute of that name, or `default` if there is none.", `getattr(os, "pid")`},
		{"hasattr(x, name)", "Whether a value has the attribute.", `hasattr(os, "pid")`},
		{"hash(text)", "A hash of a string or bytes that is the same in every run.", `hash("dd")`},
		{"int(x, base=10)", "A number or a string as an int of any size. Base 0 goes by the prefix.", `int("ff", 16)`},
		{"len(x)", "The number of elements, or of bytes in a string.", "len([1, 2])"},
		{"list(values=[])", "A new list.", "list(range(3))"},
		{"max(*values, key=None)", "The greatest of the arguments, or of the elements of the only one.", "max([3, 9, 4])"},
		{"min(*values, key=None)", "The least of the arguments, or of the elements of the only one.", "min(3, 9, 4)"},
		{"ord(char)", "The code point of a string of one character.", `ord("A")`},
		{`print(*args, sep=" ")`, "Prints a line. Control characters other than newlines and tabs are shown as escapes.", `"reads:", 3`},
		{"range(start, stop, step=1)", "The ints from `start` up to but without `stop`. `range(n)` starts at 0.", "list(range(0, 10, 4))"},
		{"repr(x)", "A value as text, with strings quoted.", `repr("dd")`},
		{"reversed(values)", "A new list in the opposite order.", "reversed([1, 2])"},
		{"set(values=[])", "A new set, which keeps the order of insertion.", "set([1, 1, 2])"},
		{"sorted(values, key=None, reverse=False)", "A new list in order. Equal values keep their order.", `sorted(["read", "rm"], key = len)`},
		{"str(x)", "A value as text.", "str(12)"},
		{"tuple(values=[])", "A new tuple.", "tuple([1, 2])"},
		{"type(x)", "The name of a value's type.", "type(1.5)"},
		{"zip(*sequences)", "A list of tuples with one element from each sequence, as long as the shortest.", `zip([0, 1], ["a", "b"])`},
	} {
		entries = append(entries, Entry{Doc: api.Doc{Signature: row[0], Text: row[1], Example: "print(" + row[2] + ")"}})
	}
	return entries
}
