package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"github.com/spf13/cobra"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/btf/layout"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

type layoutOptions struct {
	base, compare            string
	containing, nested, json bool
	top                      int
	line                     uint64
}

func newBTFLayoutCommand() *cobra.Command {
	var o layoutOptions
	cmd := &cobra.Command{
		Use:   "layout [flags] FILE [TYPE...]",
		Short: "Show offsets, holes, padding and cache lines",
		Long: `Show where the members of a struct or union lie, with its holes, padding and cache lines.
With no TYPE, list the types that waste the most bytes.

FILE is raw BTF, an ELF file with BTF or DWARF, or a static archive.`,
		Example: `  bpfsh btf layout /sys/kernel/btf/vmlinux sk_buff
  bpfsh btf layout ./server
  bpfsh btf layout /sys/kernel/btf/vmlinux --containing rb_node
  bpfsh btf layout old/vmlinux --compare new/vmlinux task_struct`,
		Args: cobra.MinimumNArgs(1),
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.containing, "containing", false, "list the members that hold a TYPE by value")
	flags.BoolVar(&o.nested, "nested", false, "with --containing, look inside members of other types too")
	flags.StringVar(&o.compare, "compare", "", "show how the types, or every type, differ in the newer `FILE`")
	flags.IntVar(&o.top, "top", 20, "list only the `N` types with most waste; 0 for all")
	flags.Uint64Var(&o.line, "cache-line", layout.DefaultCacheLine, "take a cache line to have this many `BYTES`")
	flags.BoolVar(&o.json, "json", false, "print one JSON object a line")
	flags.StringVar(&o.base, "base", "", "the `BTF` file that split BTF, such as a module's, extends")
	cmd.MarkFlagsMutuallyExclusive("containing", "compare")
	return cmd
}

func (o *layoutOptions) run(cmd *cobra.Command, args []string) error {
	out, names := cmd.OutOrStdout(), args[1:]
	switch {
	case o.line == 0 || o.line > 1<<30 || o.top < 0:
		return usageErrorf("--cache-line must be from 1 to 2^30, and --top 0 or more")
	case o.containing && len(names) == 0, o.nested && !o.containing:
		return usageErrorf("write it as: bpfsh btf layout FILE --containing [--nested] TYPE")
	}
	spec, err := openTypes(cmd, args[0], o.base)
	if err != nil {
		return err
	}
	if o.compare != "" {
		newer, err := openTypes(cmd, o.compare, o.base)
		if err != nil {
			return err
		}
		return o.showChanges(out, spec, newer, names)
	}
	chosen, err := typesNamed(spec, names)
	if err != nil {
		return err
	}
	if len(names) > 0 && !o.containing {
		return o.showLayouts(out, chosen)
	}
	all, err := spec.Types()
	if err != nil {
		return err
	} else if o.containing {
		return o.showUses(out, all, chosen)
	}
	return o.showWaste(out, all)
}

// showLayouts passes over the functions and declarations that share a struct's name.
func (o *layoutOptions) showLayouts(out io.Writer, types []btf.Type) error {
	var layouts []*layout.Layout
	var texts []string
	refusals := map[string]error{}
	for _, t := range types {
		l, err := layout.Of(t, o.line)
		if err != nil {
			refusals[t.TypeName()] = err
		} else if !slices.ContainsFunc(layouts, func(other *layout.Layout) bool { return btf.UnderlyingType(other.Type.Type) == btf.UnderlyingType(t) }) {
			layouts, texts = append(layouts, l), append(texts, l.Text(render.Escape))
		}
	}
	for _, t := range types {
		if err := refusals[t.TypeName()]; err != nil && !slices.ContainsFunc(layouts, func(l *layout.Layout) bool { return l.Type.TypeName() == t.TypeName() }) {
			return err
		}
	}
	return printAs(out, o.json, layouts, strings.Join(texts, "\n\n"))
}

func (o *layoutOptions) showWaste(out io.Writer, types []btf.Type) error {
	all, err := layout.ByWaste(types, o.line)
	if err != nil {
		return err
	}
	shown := all[:min(len(all), cmp.Or(o.top, len(all)))]
	var rows [][]starlark.Value
	for _, l := range shown {
		rows = append(rows, cells(l.Waste, l.Size, l.ByteHoles(), l.Padding, l.Reserved, l.Type.String()))
	}
	text := render.NewTable([]string{"WASTE", "SIZE", "HOLES", "PADDING", "RESERVED", "TYPE"}, rows).String()
	if len(shown) < len(all) {
		text += fmt.Sprintf("\n%d more types have waste; --top 0 lists all.", len(all)-len(shown))
	}
	return printAs(out, o.json, shown, text)
}

func (o *layoutOptions) showUses(out io.Writer, types, wanted []btf.Type) error {
	uses, err := layout.Containing(types, wanted, o.nested)
	if err != nil {
		return err
	}
	var rows [][]starlark.Value
	for _, use := range uses {
		rows = append(rows, cells(use.Type.String(), use.Offset, cmp.Or(use.Member, "(base)")))
	}
	return printAs(out, o.json, uses, render.NewTable([]string{"TYPE", "OFFSET", "MEMBER"}, rows).String())
}

func (o *layoutOptions) showChanges(out io.Writer, old, newer *ktypes.Spec, names []string) error {
	var sides [2][]btf.Type
	if len(names) == 0 {
		var oldErr, newErr error
		sides[0], oldErr = old.Types()
		if sides[1], newErr = newer.Types(); cmp.Or(oldErr, newErr) != nil {
			return cmp.Or(oldErr, newErr)
		}
	}
	for _, name := range names {
		before, err := typesNamed(old, []string{name})
		after, newErr := typesNamed(newer, []string{name})
		if err != nil && newErr != nil {
			return err
		}
		before, after = layout.Defining(before), layout.Defining(after)
		if len(before)+len(after) == 0 {
			return fmt.Errorf("%s is not a struct or union with known members", name)
		}
		sides[0], sides[1] = append(sides[0], before...), append(sides[1], after...)
	}
	changes, err := layout.Compare(sides[0], sides[1], o.line)
	if err != nil {
		return err
	}
	var texts []string
	for _, change := range changes {
		texts = append(texts, changeText(change))
	}
	return printAs(out, o.json, changes, cmp.Or(strings.TrimSpace(strings.Join(texts, "\n")), "No layout differs."))
}

func changeText(change layout.Change) string {
	name := render.Escape(change.Name)
	if change.Old == nil {
		return fmt.Sprintf("%s: new, %d bytes", name, change.New.Size)
	} else if change.New == nil {
		return fmt.Sprintf("%s: gone, %d bytes", name, change.Old.Size)
	}
	var rows [][]starlark.Value
	for _, m := range change.Members {
		switch {
		case m.Old == nil:
			rows = append(rows, cells("-", m.New.Place(), "added", m.New.Declaration()))
		case m.New == nil:
			rows = append(rows, cells(m.Old.Place(), "-", "removed", m.Old.Declaration()))
		case m.Old.Declaration() != m.New.Declaration():
			rows = append(rows, cells(m.Old.Place(), m.New.Place(), "changed", m.New.Declaration()+", from "+m.Old.Declaration()))
		case m.Old.Extent() != m.New.Extent():
			rows = append(rows, cells(m.Old.Place(), m.New.Place(), "resized", m.New.Declaration()+", from "+m.Old.Extent()+" to "+m.New.Extent()))
		default:
			rows = append(rows, cells(m.Old.Place(), m.New.Place(), "moved", m.New.Declaration()))
		}
	}
	text := fmt.Sprintf("%s: %d to %d bytes", name, change.Old.Size, change.New.Size)
	if rows != nil {
		text += "\n  " + strings.ReplaceAll(render.NewTable([]string{"OLD", "NEW", "CHANGE", "MEMBER"}, rows).String(), "\n", "\n  ")
	}
	return text
}

// cells takes strings and uint64s.
func cells(values ...any) (row []starlark.Value) {
	for _, value := range values {
		if n, ok := value.(uint64); ok {
			row = append(row, starlark.MakeUint64(n))
		} else {
			row = append(row, starlark.String(value.(string)))
		}
	}
	return row
}

func printAs[T any](out io.Writer, asJSON bool, items []T, text string) error {
	if !asJSON {
		_, err := fmt.Fprintln(out, text)
		return err
	}
	for _, item := range items {
		if err := json.NewEncoder(out).Encode(item); err != nil {
			return err
		}
	}
	return nil
}
