package render

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"
)

func (d directive) has(flag byte) bool { return strings.IndexByte(d.flags, flag) >= 0 }

// apply formats the arguments that the directive takes from next.
func (d directive) apply(next func() starlark.Value, escape func(string) string) (text string, err error) {
	if d.width == fromArgument {
		if d.width, err = sizeArgument(next()); err != nil {
			return "", err
		}
		if d.width < 0 {
			d.flags, d.width = d.flags+"-", -d.width
		}
	}
	if d.precision == fromArgument {
		if d.precision, err = sizeArgument(next()); err != nil {
			return "", err
		}
		d.precision = max(d.precision, absent)
	}
	switch value := next(); d.letter {
	case 's':
		return d.padText(Text(value), escape), nil
	case 'r':
		return d.padText(value.String(), escape), nil
	case 'c':
		text, err := character(value)
		return d.padText(text, escape), err
	case 'f', 'F', 'e', 'E', 'g', 'G':
		return d.float(value)
	default:
		return d.integer(value)
	}
}

// Text is a value as print shows it: strings and bytes without quotes.
func Text(value starlark.Value) string {
	switch value := value.(type) {
	case starlark.String:
		return string(value)
	case starlark.Bytes:
		return string(value)
	}
	return value.String()
}

func sizeArgument(value starlark.Value) (int, error) {
	n, err := starlark.AsInt32(value)
	if err != nil || n < -maxWidth || n > maxWidth {
		return 0, fmt.Errorf("needs an int of at most %d for its *, got %.40s", maxWidth, value)
	}
	return n, nil
}

func character(value starlark.Value) (string, error) {
	if text, ok := value.(starlark.String); ok && utf8.RuneCountInString(string(text)) == 1 {
		return string(text), nil
	}
	if n, err := starlark.AsInt32(value); err == nil && utf8.ValidRune(rune(n)) {
		return string(rune(n)), nil
	}
	return "", fmt.Errorf("needs a code point or a string of one character, got %.40s", value)
}

func (d directive) padText(text string, escape func(string) string) string {
	if d.precision != absent {
		kept := 0
		for i := range text {
			if kept++; kept > d.precision {
				text = text[:i]
				break
			}
		}
	}
	switch {
	case escape == nil:
	case d.width != absent || d.precision != absent:
		text = Escape(text)
	default:
		text = escape(text)
	}
	return d.pad(text)
}

func (d directive) pad(text string) string {
	switch {
	case d.width == absent:
		return text
	case d.has('-'):
		return PadRight(text, d.width)
	}
	return PadLeft(text, d.width)
}

func (d directive) integer(value starlark.Value) (string, error) {
	if small, ok := value.(starlark.Int); ok && d.precision == absent && (d.flags == "" || d.flags == "-") {
		if n, fits := small.Int64(); fits && (d.letter == 'd' || d.letter == 'u' && n >= 0) { // the common case, without big numbers
			return d.pad(strconv.FormatInt(n, 10)), nil
		}
	}
	if truth, ok := value.(starlark.Bool); ok {
		value = starlark.MakeInt(0)
		if truth {
			value = starlark.MakeInt(1)
		}
	}
	whole, err := starlark.NumberToInt(AsNumber(value))
	if err != nil {
		return "", fmt.Errorf("needs an int, got %s %.40s", value.Type(), value)
	}
	n, base, prefix := whole.BigInt(), 10, ""
	switch d.letter {
	case 'x', 'X', 'p':
		base, prefix = 16, "0x"
	case 'o':
		base, prefix = 8, "0"
	case 'b':
		base, prefix = 2, "0b"
	}
	if !d.has('#') && d.letter != 'p' {
		prefix = ""
	}
	if d.letter == 'u' || d.letter == 'p' || base != 10 && d.length != "" {
		n = d.unsigned(n)
	}
	digits := strings.TrimPrefix(n.Text(base), "-")
	digits = strings.Repeat("0", max(d.precision-len(digits), 0)) + digits
	if d.letter == 'X' {
		prefix, digits = strings.ToUpper(prefix), strings.ToUpper(digits)
	}
	if d.has('\'') && base == 10 {
		digits = groupThousands(digits)
	}
	return d.padNumber(d.sign(n.Sign() < 0)+prefix, digits, d.precision == absent), nil
}

// unsigned gives a negative number's two's complement, as C does. A number too
// wide for its length modifier is left whole, never cut.
func (d directive) unsigned(n *big.Int) *big.Int {
	if n.Sign() >= 0 {
		return n
	}
	bits := 64
	if strings.HasPrefix(d.length, "h") {
		bits = 16 / len(d.length)
	}
	if wrapped := new(big.Int).Add(n, new(big.Int).Lsh(big.NewInt(1), uint(bits))); wrapped.Sign() > 0 && wrapped.BitLen() == bits {
		return wrapped
	}
	return n
}

func (d directive) float(value starlark.Value) (string, error) {
	x, ok := starlark.AsFloat(value)
	if !ok {
		return "", fmt.Errorf("needs a number, got %s %.40s", value.Type(), value)
	}
	switch {
	case math.IsNaN(x):
		return d.pad("nan"), nil
	case math.IsInf(x, 0):
		return d.pad(d.sign(x < 0) + "inf"), nil
	}
	if d.precision == absent {
		d.precision = 6
	}
	if d.letter == 'F' {
		d.letter = 'f'
	}
	digits := strconv.FormatFloat(math.Abs(x), d.letter, d.precision, 64)
	if whole, ok := value.(starlark.Int); ok && d.letter == 'f' {
		// A float64 would round a 64-bit count.
		digits = new(big.Float).SetInt(whole.BigInt()).Text('f', d.precision)
		digits = strings.TrimPrefix(digits, "-")
	}
	if d.has('\'') {
		digits = groupThousands(digits)
	}
	return d.padNumber(d.sign(math.Signbit(x)), digits, true), nil
}

func (d directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has('+'):
		return "+"
	case d.has(' '):
		return " "
	}
	return ""
}

func (d directive) padNumber(prefix, digits string, zerosAllowed bool) string {
	if zerosAllowed && d.has('0') && !d.has('-') {
		prefix += strings.Repeat("0", max(d.width-len(prefix)-len(digits), 0))
	}
	return d.pad(prefix + digits)
}

// groupThousands puts commas in the digits that a number starts with.
func groupThousands(number string) string {
	end := len(number) - len(strings.TrimLeft(number, "0123456789"))
	for i := end - 3; i > 0; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}
