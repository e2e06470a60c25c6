package cdecl

// LongestBTFName is what the kernel accepts.
const LongestBTFName = 511

// IsIdentifier reports whether name has the form of a C identifier.
func IsIdentifier(name string) bool { return name != "" && name == Identifier(name) }

// Identifier replaces what a C identifier cannot hold with underscores.
func Identifier(name string) string {
	legal := []rune(withoutLeadingDigit(name))
	for i, r := range legal {
		if !isAlphanumeric(r) {
			legal[i] = '_'
		}
	}
	return string(legal)
}

// BTFName puts an underscore for each byte that the kernel refuses in a name.
// Unlike C, it allows no name at all, and dots after the first byte.
func BTFName(name string) string {
	if name == "" {
		return ""
	}
	name = withoutLeadingDigit(name)
	legal := []byte(name[:min(len(name), LongestBTFName)])
	for i, c := range legal {
		if !isAlphanumeric(rune(c)) && (i == 0 || c != '.') {
			legal[i] = '_'
		}
	}
	return string(legal)
}

// withoutLeadingDigit keeps the digit, as the fields of a Go or Rust tuple are numbers.
func withoutLeadingDigit(name string) string {
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		return "_" + name
	}
	return name
}

func isAlphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}
