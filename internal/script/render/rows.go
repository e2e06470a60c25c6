package render

import (
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/memory"
)

// TableOf makes a table from a script's rows: mappings, objects with attributes,
// or tuples. For named rows columns, unless nil, picks the fields; for tuples it
// names them. The rows of a mapping are its items.
func TableOf(rows starlark.Iterable, columns []string) (*Table, error) {
	b := tableBuilder{header: columns, chosen: columns != nil, index: map[string]int{}}
	for j, name := range columns {
		if _, twice := b.index[name]; twice {
			return nil, fmt.Errorf("the column %q is named twice", name)
		}
		b.index[name] = j
	}
	if mapping, ok := rows.(starlark.IterableMapping); ok {
		var items starlark.Tuple
		for _, item := range mapping.Items() {
			items = append(items, item)
		}
		rows = items
	}
	for row := range starlark.Elements(rows) {
		if err := b.add(row); err != nil {
			return nil, fmt.Errorf("row %d: %w", len(b.rows), err)
		}
	}
	return b.finish()
}

type tableBuilder struct {
	header  []string
	chosen  bool           // the header was given
	index   map[string]int // by name; -1 for a field that was not chosen
	rows    [][]starlark.Value
	unnamed int    // how many rows are tuples
	bytes   uint64 // in the text of all cells
}

func (b *tableBuilder) add(row starlark.Value) error {
	switch row := row.(type) {
	case starlark.Tuple, *starlark.List:
		return b.addTuple(slices.Collect(starlark.Elements(row.(starlark.Iterable))))
	case starlark.IterableMapping:
		return b.addFields(row.Items())
	case starlark.HasAttrs:
		if fields, err := dataAttrs(row); err != nil {
			return err
		} else if len(fields) > 0 {
			return b.addFields(fields)
		}
	}
	return fmt.Errorf("got %s, want a dict, a record or a tuple", row.Type())
}

func (b *tableBuilder) addTuple(values []starlark.Value) error {
	want := len(values)
	if b.chosen {
		want = len(b.header)
	} else if b.unnamed > 0 {
		want = len(b.rows[0])
	}
	if len(values) != want {
		return fmt.Errorf("has %d values, but the table has %d columns", len(values), want)
	}
	b.unnamed++
	return b.push(values)
}

func (b *tableBuilder) addFields(fields []starlark.Tuple) error {
	values := make([]starlark.Value, len(b.header))
	for _, field := range fields {
		name := cellText(field[0])
		j, known := b.index[name]
		switch {
		case !known && b.chosen:
			b.index[name] = -1
		case !known:
			b.index[name], b.header, values = len(b.header), append(b.header, name), append(values, field[1])
		case j >= 0 && values[j] != nil:
			return fmt.Errorf("two keys give the column %q", name)
		case j >= 0:
			values[j] = field[1]
		}
	}
	return b.push(values)
}

func (b *tableBuilder) push(values []starlark.Value) error {
	if !b.chosen && b.unnamed > 0 && b.unnamed <= len(b.rows) {
		return fmt.Errorf("tuples and rows with names can be mixed only with columns=")
	}
	size, err := PrintedSize(values...)
	if err != nil {
		return err
	}
	b.bytes += size
	b.rows = append(b.rows, values)
	return nil
}

func (b *tableBuilder) finish() (*Table, error) {
	if err := memory.Check(b.bytes, 1); err != nil {
		return nil, err
	}
	for i, row := range b.rows {
		b.rows[i] = append(row, make([]starlark.Value, max(len(b.header)-len(row), 0))...)
	}
	for j, name := range b.header {
		if len(b.rows) > 0 && !slices.ContainsFunc(b.rows, func(row []starlark.Value) bool { return row[j] != nil }) {
			var fields []string
			for field := range b.index {
				fields = append(fields, field)
			}
			return nil, fmt.Errorf("no row has the column %q%s", name, fault.Suggest(name, fields))
		}
	}
	return NewTable(b.header, b.rows), nil
}
