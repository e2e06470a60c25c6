package btflib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declareDWARF() {
	btfModule.Func(api.Doc{
		Signature: "from_dwarf(path, jobs=None, base=None)",
		Text: "The spec of the DWARF in an ELF file, its separate debug file or a static archive, converted by so many workers (one for each CPU by default). " +
			"With a base it is split BTF, and holds only what the base lacks. What BTF cannot express is counted in a warning.",
		Example: `spec, error = catch(lambda: btf.from_dwarf("/usr/lib/debug/boot/vmlinux-" + kernel.release))
print(error.message if error else spec["struct task_struct"].size)`,
	}, func(call *api.Call) (starlark.Value, error) {
		var path string
		var jobs starlark.Int
		var base *specValue
		if err := call.Unpack(&path, &jobs, &base); err != nil {
			return nil, err
		}
		workers := 0
		if jobs != (starlark.Int{}) && (starlark.AsInt(jobs, &workers) != nil || workers < 1) {
			return nil, fmt.Errorf("jobs must be at least 1, or None, not %.40s", jobs)
		}
		spec, omissions, err := ktypes.FromDWARF(call.Context(), path, workers, baseSpec(base))
		for _, o := range omissions {
			call.Warnf("%s: %s", render.EscapeName(path), o)
		}
		return readSpecResult(spec, err)
	})
	btfModule.Func(api.Doc{
		Signature: "merge(specs)",
		Pure:      true,
		Text:      "One spec with each distinct type of the specs once. Forward declarations resolve where that is no guess. A split spec brings its base along.",
		Example: `point = btf.struct("point", {"x": btf.s32, "y": btf.s32})
line = btf.struct("line", {"start": point, "end": point})
print(len(btf.merge([btf.spec([point]), btf.spec([line])])))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var specs starlark.Iterable
		if err := call.Unpack(&specs); err != nil {
			return nil, err
		}
		var tables []*btfbuilder.Table
		for item := range starlark.Elements(specs) {
			v, ok := item.(*specValue)
			if !ok {
				return nil, fmt.Errorf("specs[%d]: got %s, want a spec", len(tables), item.Type())
			}
			table, err := v.spec.Table()
			if err != nil {
				return nil, err
			}
			tables = append(tables, table)
		}
		merged, err := btfbuilder.Merge(tables...)
		if err != nil {
			return nil, err
		}
		return readSpecResult(ktypes.FromTable("the merged spec", merged, nil))
	})
}
