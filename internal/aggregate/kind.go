// Package aggregate defines the cells in which probes keep counters,
// statistics and histograms, and merges them into summaries.
//
// Each kind of aggregation is one file here that implements Kind, and one
// emitter in internal/compile, which writes the code that updates its cell.
package aggregate

import "github.com/cilium/ebpf/btf"

// Kinds returns every kind of aggregation.
func Kinds() []Kind { return []Kind{Counter, Stats, Hist} }

// Kind is what an aggregation keeps. Kinds are comparable.
//
// A cell belongs to one key on one CPU. It is 64-bit words, all zero when empty.
type Kind interface {
	// String is the name of its constructor in the module maps.
	String() string
	Doc() Doc
	// Layout checks the arguments of its constructor.
	Layout(Arguments) (Layout, error)
	Form() Form
	// Fields are the attributes of a summary. A Number has none.
	Fields() []Field

	cellSize(Layout) int
	cellType(Layout) btf.Type
	// record is the reference for the kind's emitter.
	record(l Layout, c cell, v Int)
	// addCell and merge leave Count or Sum nonzero unless the summary is empty.
	addCell(into *Summary, c cell, unsigned bool)
	merge(into, from *Summary)
	value(*Summary) Int
	text(*Summary) string
	// columns gives a summary's line in a table and the table's header, if it
	// has one. There are no values if the text takes several lines.
	columns(*Summary) (header, values []string)
}

// SignSensitive is a Kind whose cells read as unsigned until a probe may add a negative amount.
type SignSensitive interface {
	// CheckSignable fails if a cell would be misread from then on.
	CheckSignable(cell []byte) error
}

// Form is what a summary offers to scripts, plots and metrics.
type Form int

const (
	// Number has only a Value, which scripts see as an int.
	Number Form = iota
	// Statistics has a Count, a Sum, a Min and a Max, and scripts see its Fields.
	Statistics
	// Distribution is Statistics with Buckets and percentiles.
	Distribution
)

// Doc is the help of a kind.
type Doc struct {
	// Parameters come before those that every constructor has.
	Parameters []Parameter
	Text       string
	// Example may be left out, for one that adds a few samples and prints them.
	Example string
	// SummaryType and SummaryText name and describe the type of a summary that has Fields.
	SummaryType, SummaryText string
}

// Parameter is an optional parameter of a constructor. It takes an int, which
// is 0 by default, or if it has Parts a tuple with an int for each.
type Parameter struct {
	Name  string
	Parts []string
}

// Arguments holds the ints of each parameter by its name. A tuple that was not given has none.
type Arguments map[string][]int64

// Field is an attribute of a summary.
type Field struct {
	Name, Text string
	// Get returns an Int, a float64, a []Bucket, or nil if there is no such value.
	Get func(*Summary) any
}
