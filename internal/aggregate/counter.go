package aggregate

import (
	"errors"

	"github.com/cilium/ebpf/btf"
)

// Counter keeps a sum of amounts in one word.
var Counter Kind = counter{}

// ValueOffset is the only word of a counter's cell.
const ValueOffset = 0

type counter struct{}

func (counter) String() string { return "counter" }

func (counter) Doc() Doc {
	return Doc{
		Text: "Sums, as ints. In a probe: `c[key] += n`, or `c.add(n)`.",
		Example: `calls = maps.counter()
def count(ctx):
    calls[ctx.arg0] += 1
program(count, "rawtracepoint").run(args = [7])
print(calls[7])`,
	}
}

func (k counter) Layout(Arguments) (Layout, error) { return Layout{Kind: k}, nil }
func (counter) Form() Form                         { return Number }
func (counter) Fields() []Field                    { return nil }

func (counter) cellSize(Layout) int      { return 8 }
func (counter) cellType(Layout) btf.Type { return signedWord() }

func (counter) record(_ Layout, c cell, v Int) { c.add(ValueOffset, v.lo) }

func (counter) addCell(into *Summary, c cell, unsigned bool) {
	if unsigned {
		into.Sum = into.Sum.Add(Unsigned(c.get(ValueOffset)))
	} else {
		into.Sum = into.Sum.Add(Signed(int64(c.get(ValueOffset))))
	}
}

func (counter) merge(into, from *Summary) { into.Sum = into.Sum.Add(from.Sum) }

func (counter) CheckSignable(words []byte) error {
	if cell(words).get(ValueOffset) >= SignBit {
		return errors.New("this amount may be negative, and the counter already holds 2^63 or more, which leaves no bit for a sign; drain it first, or use maps.stats()")
	}
	return nil
}

func (counter) value(s *Summary) Int   { return s.Sum }
func (counter) text(s *Summary) string { return s.Sum.String() }

func (counter) columns(s *Summary) (header, values []string) { return nil, []string{s.Sum.String()} }
