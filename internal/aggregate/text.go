package aggregate

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

const (
	barWidth = 40
	// mostEmptyRows is the longest run of empty buckets that is drawn.
	mostEmptyRows = 4
)

func (s *Summary) bars() string {
	type row struct {
		label string // "" for a run of empty buckets
		count uint64
	}
	var rows []row
	var tallest uint64
	labelWidth := 0
	for buckets := s.Buckets(); len(buckets) > 0; buckets = buckets[1:] {
		if empty := slices.IndexFunc(buckets, func(b Bucket) bool { return b.Count > 0 }); empty > mostEmptyRows {
			rows, buckets = append(rows, row{}), buckets[empty:]
		}
		r := row{s.Layout.Label(buckets[0]), buckets[0].Count}
		rows, tallest, labelWidth = append(rows, r), max(tallest, r.count), max(labelWidth, len(r.label))
	}
	countWidth := len(strconv.FormatUint(tallest, 10))
	var out strings.Builder
	for _, r := range rows {
		if r.label == "" {
			out.WriteString("...\n")
			continue
		}
		length := 0
		if r.count > 0 {
			length = max(1, int(float64(r.count)/float64(tallest)*barWidth+0.5))
		}
		fmt.Fprintf(&out, "%-*s  %*d |%-*s|\n", labelWidth, r.label, countWidth, r.count, barWidth, strings.Repeat("#", length))
	}
	return out.String()
}

// Label names a bucket, such as "[64, 128)". Powers of two take K for 1024 and so on.
func (l Layout) Label(b Bucket) string {
	show := l.Bound
	switch {
	case b.NoLow:
		return "< " + show(b.High)
	case b.NoHigh:
		return ">= " + show(b.Low)
	case b.Low.Add(Signed(1)) == b.High:
		return "[" + show(b.Low) + "]"
	}
	return "[" + show(b.Low) + ", " + show(b.High) + ")"
}

// Bound writes one end of a bucket.
func (l Layout) Bound(n Int) string {
	if !l.Linear() && l.Precision == 0 {
		return powerOfTwo(n)
	}
	return n.String()
}

func powerOfTwo(n Int) string {
	if n.Negative() {
		return "-" + powerOfTwo(n.neg())
	}
	exponent := bits.TrailingZeros64(n.lo)
	if n == (Int{}) || exponent < 10 {
		return n.String()
	}
	return strconv.Itoa(1<<(exponent%10)) + string("KMGTPE"[exponent/10-1])
}

// Row is the summary of one key.
type Row struct {
	Label   string
	Summary *Summary
}

// Table shows one or more rows of one layout. width gives the columns that a label takes.
func Table(rows []Row, width func(string) int) string {
	kind := rows[0].Summary.Layout.Kind
	header, values := kind.columns(rows[0].Summary)
	severalLines := values == nil
	blocks := severalLines
	for _, row := range rows {
		blocks = blocks || strings.Contains(row.Label, "\n")
	}
	var lines []string
	if blocks {
		for _, row := range rows {
			label := strings.TrimPrefix(row.Label, "\n")
			if severalLines || !strings.Contains(row.Label, "\n") {
				label += ":"
			}
			lines = append(lines, label+"\n"+row.Summary.String())
		}
		return strings.Join(lines, "\n\n")
	}
	var table [][]string
	if header != nil {
		table = append(table, append([]string{"key"}, header...))
	}
	for _, row := range rows {
		_, values := kind.columns(row.Summary)
		table = append(table, append([]string{row.Label}, values...))
	}
	widths := make([]int, len(table[0]))
	for _, cells := range table {
		for i, cell := range cells {
			widths[i] = max(widths[i], width(cell))
		}
	}
	for _, cells := range table {
		line := cells[0] + strings.Repeat(" ", widths[0]-width(cells[0]))
		for i, cell := range cells[1:] {
			line += fmt.Sprintf("  %*s", widths[i+1], cell)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
