package main

import (
	"io"
	"strconv"

	"github.com/cilium/ebpf/btf"
	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/internal/btf/btfdump"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func newBTFDumpCommand() *cobra.Command {
	var format, base string
	cmd := &cobra.Command{
		Use:   "dump [flags] FILE [TYPE...]",
		Short: "Print the types in a BTF or ELF file",
		Long: `Print the types in a file of raw BTF, or in the .BTF section of an ELF file.

A TYPE is a name, with its keyword or without, or an ID. As C, each comes after
whatever it needs. With no TYPE, the C is a header of every struct, union, enum
and typedef. The raw and json formats are those of bpftool.`,
		Example: `  bpfsh btf dump /sys/kernel/btf/vmlinux > vmlinux.h
  bpfsh btf dump /sys/kernel/btf/vmlinux "struct list_head" vfs_read
  bpfsh btf dump --format raw --base vmlinux.btf module.btf`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "c" && format != "raw" && format != "json" {
				return usageErrorf("--format must be c, raw or json, not %q", format)
			}
			return dumpBTF(cmd.OutOrStdout(), format, base, args[0], args[1:])
		},
	}
	cmd.Flags().StringVar(&format, "format", "c", "print as `FORMAT`: c, raw or json")
	cmd.Flags().StringVar(&base, "base", "", "the `BTF` file that split BTF, such as a module's, extends")
	return cmd
}

func dumpBTF(out io.Writer, format, basePath, path string, names []string) (err error) {
	var base *ktypes.Spec
	if basePath != "" {
		if base, err = ktypes.Open(basePath, nil); err != nil {
			return err
		}
	}
	spec, err := ktypes.Open(path, base)
	if err != nil {
		return err
	}
	var types []btf.Type
	for _, name := range names {
		found, err := typesToDump(spec, name)
		if err != nil {
			return err
		}
		types = append(types, found...)
	}
	if format == "c" {
		return dumpC(out, spec, types)
	}
	return dumpRecords(out, format, spec, types)
}

// typesToDump returns every type of a name, so that none is ambiguous.
func typesToDump(spec *ktypes.Spec, name string) ([]btf.Type, error) {
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		t, err := spec.ByID(btf.TypeID(id))
		return []btf.Type{t}, err
	}
	if types, err := spec.Named(name); err != nil || len(types) > 0 {
		return types, err
	}
	t, err := spec.Lookup(name)
	return []btf.Type{t}, err
}

func dumpC(out io.Writer, spec *ktypes.Spec, types []btf.Type) (err error) {
	var text string
	if len(types) > 0 {
		text, err = btfdump.C(types...)
	} else if types, err = spec.Types(); err == nil {
		text, err = btfdump.Header(types)
	}
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

func dumpRecords(out io.Writer, format string, spec *ktypes.Spec, types []btf.Type) error {
	wire, err := spec.Wire()
	if err != nil {
		return err
	}
	ids := make([]btf.TypeID, len(types))
	for i, t := range types {
		ids[i], _ = spec.ID(t)
	}
	if format == "json" {
		return btfdump.Records{Table: wire}.WriteJSON(out, render.JSONString, ids...)
	}
	return btfdump.Records{Table: wire}.WriteText(out, ids...)
}
