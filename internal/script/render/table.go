package render

import (
	"encoding/csv"
	"fmt"
	"html"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.starlark.net/starlark"
)

// Table is rows of values with their text, as it was when the table was made.
type Table struct {
	header  []string // nil for none
	rows    [][]tableCell
	columns []tableColumn
}

type tableCell struct {
	value starlark.Value // nil where a row lacks the column
	text  string
}

type tableColumn struct {
	numeric  bool
	decimals int // of its floats
}

// quantity matches a number that a script has formatted, perhaps with a unit.
var quantity = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(-|[-+]?\d[\d,]*(\.\d+)? ?(%|x|[nµum]?s|[kKMGT]?i?B?))$`)
})

// NewTable makes a table from rows of equal length. The header may be nil, and
// so may any value.
func NewTable(header []string, rows [][]starlark.Value) *Table {
	t := &Table{header: header, rows: make([][]tableCell, len(rows))}
	width := len(header)
	for i, row := range rows {
		width = len(row)
		t.rows[i] = make([]tableCell, width)
		for j, value := range row {
			t.rows[i][j].value = value
			if value != nil && value != starlark.None {
				t.rows[i][j].text = cellText(value)
			}
		}
	}
	for j := range width {
		t.columns = append(t.columns, t.measure(j))
	}
	return t
}

func cellText(value starlark.Value) string {
	if text, ok := value.(starlark.String); ok {
		return string(text)
	}
	return OneLine(value)
}

// OneLine is String, but for values such as stacks that have a form for one line.
func OneLine(value starlark.Value) string {
	switch value := value.(type) {
	case interface{ OneLine() string }:
		return value.OneLine()
	case starlark.Tuple:
		if len(value) > 1 {
			return "(" + strings.Join(mapped(value, OneLine), ", ") + ")"
		}
	}
	return value.String()
}

// measure gives a column's floats two decimals, or up to six if its smallest
// needs them for two significant digits.
func (t *Table) measure(j int) tableColumn {
	column := tableColumn{numeric: true, decimals: 2}
	for _, row := range t.rows {
		switch value := row[j].value.(type) {
		case starlark.Int:
		case starlark.Float:
			if size := math.Abs(float64(value)); size > 0 && size < 1 {
				column.decimals = min(max(column.decimals, 1-int(math.Floor(math.Log10(size)))), 6)
			}
		default:
			column.numeric = column.numeric && (row[j].text == "" || quantity().MatchString(row[j].text))
		}
	}
	return column
}

// shown is the header and the rows as inert text for people.
func (t *Table) shown() [][]string {
	var lines [][]string
	if t.header != nil {
		lines = append(lines, mapped(t.header, Escape))
	}
	for _, row := range t.rows {
		line := make([]string, len(row))
		for j, cell := range row {
			switch value := cell.value.(type) {
			case starlark.NoneType:
				line[j] = "-"
			case starlark.Float:
				line[j] = showFloat(float64(value), t.columns[j].decimals)
			default:
				line[j] = Escape(cell.text)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// showFloat never shows a number as zero that is not.
func showFloat(x float64, decimals int) string {
	if size := math.Abs(x); size != 0 && size < math.Pow10(-decimals) || size >= 1e20 {
		return strconv.FormatFloat(x, 'g', 3, 64)
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

func mapped[T any](items []T, convert func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = convert(item)
	}
	return texts
}

// String aligns the columns, with numbers to the right. It has no final newline.
func (t *Table) String() string {
	lines := t.shown()
	widths := make([]int, len(t.columns))
	for _, line := range lines {
		for j, text := range line {
			widths[j] = max(widths[j], Width(text))
		}
	}
	return strings.Join(mapped(lines, func(line []string) string {
		for j, text := range line {
			if t.columns[j].numeric {
				line[j] = PadLeft(text, widths[j])
			} else if j < len(line)-1 {
				line[j] = PadRight(text, widths[j])
			}
		}
		return strings.TrimRight(strings.Join(line, "  "), " ")
	}), "\n")
}

// HTML is the table as one element.
func (t *Table) HTML() string {
	var out strings.Builder
	out.WriteString("<table>\n")
	for i, line := range t.shown() {
		tag := "td"
		if i == 0 && t.header != nil {
			tag = "th"
		}
		out.WriteString("<tr>")
		for j, text := range line {
			side := "left"
			if t.columns[j].numeric {
				side = "right"
			}
			fmt.Fprintf(&out, `<%s style="text-align:%s">%s</%[1]s>`, tag, side, html.EscapeString(text))
		}
		out.WriteString("</tr>\n")
	}
	return out.String() + "</table>"
}

// CSV gives numbers in full. Text that a spreadsheet would run as a formula
// gains a leading apostrophe.
func (t *Table) CSV() string {
	var out strings.Builder
	writer := csv.NewWriter(&out)
	write := func(record []string) {
		if len(record) == 1 && record[0] == "" {
			out.WriteString("\"\"\n") // readers skip an empty line
			return
		}
		_ = writer.Write(record) // a Builder cannot fail
		writer.Flush()
	}
	if t.header != nil {
		write(mapped(t.header, defuse))
	}
	for _, row := range t.rows {
		write(mapped(row, func(cell tableCell) string {
			switch cell.value.(type) {
			case starlark.Int, starlark.Float:
				return cell.text
			}
			return defuse(cell.text)
		}))
	}
	return out.String()
}

func defuse(text string) string {
	text = Escape(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// Plain is a list with a dict for each row, or a list for each if there is no
// header.
func (t *Table) Plain() (starlark.Value, error) {
	rows := make([]starlark.Value, len(t.rows))
	for i, row := range t.rows {
		named, values := starlark.NewDict(len(row)), make([]starlark.Value, len(row))
		for j, cell := range row {
			if values[j] = cell.value; cell.value == nil {
				values[j] = starlark.None
			}
			if t.header != nil {
				_ = named.SetKey(starlark.String(t.header[j]), values[j]) // a string is hashable
			}
		}
		if rows[i] = named; t.header == nil {
			rows[i] = starlark.NewList(values)
		}
	}
	return starlark.NewList(rows), nil
}
