// Package tablelib declares table.
package tablelib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

var tableClass = api.NewClass[*Table](api.Doc{
	Signature: "table",
	Text:      "Rows that print aligned. As JSON it is a list of rows, and a notebook shows it as HTML.",
	Example:   `print(table([("read", 12), ("write", 3400)], columns = ["call", "count"]))`,
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(tableClass.Kind)
	declareLines(globals)
	globals.Func(api.Doc{
		Signature: "table(rows, columns=None)",
		Text: "A value that prints aligned, with numbers to the right, floats rounded and control characters escaped. " +
			"Rows are dicts, records or tuples; the rows of a dict are its items. " +
			"`columns` picks and orders the fields of dicts and records, and names those of tuples.",
		Example: `print(table([{"comm": "dd", "writes": 1000}, {"comm": "cat", "writes": 2}]))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var rows, columns starlark.Iterable
		if err := call.Unpack(&rows, &columns); err != nil {
			return nil, err
		}
		var names []string
		if columns != nil {
			for column := range starlark.Elements(columns) {
				name, ok := starlark.AsString(column)
				if !ok {
					return nil, fmt.Errorf("column %d: got %s, want string", len(names), column.Type())
				}
				names = append(names, name)
			}
		}
		table, err := render.TableOf(rows, names)
		if err != nil {
			return nil, err
		}
		return newTableValue(table), nil
	})
	tableClass.Method(api.Doc{
		Signature: "csv()",
		Text: "The table as CSV, with numbers in full and control characters escaped. " +
			"Text that starts with `=`, `+`, `-` or `@` gains an apostrophe, so that no spreadsheet runs it.",
		Example: `os.write_file("writes.csv", table([{"comm": "dd", "writes": 1000}]).csv())`,
	}, func(t *Table, call *api.Call) (starlark.Value, error) {
		return starlark.String(t.table.CSV()), call.Unpack()
	})
}

type Table struct {
	api.Object
	table *render.Table
}

func newTableValue(table *render.Table) *Table {
	value := &Table{table: table}
	value.Object = tableClass.Of(value)
	return value
}

func (t *Table) String() string { return t.table.String() }

func (t *Table) Plain() (starlark.Value, error) { return t.table.Plain() }

func (t *Table) Rich() (map[string]string, error) {
	return map[string]string{"text/html": t.table.HTML()}, nil
}
