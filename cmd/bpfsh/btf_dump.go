package main

import (
	"io"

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
		Short: "Print the types in a BTF or ELF file, or an archive",
		Long: `Print the types in a file of raw BTF, an ELF file with BTF or DWARF, or a static archive.

A TYPE is a name, with its keyword or without, or an ID. As C, each comes after
whatever it needs. With no TYPE, the C is a header of every struct, union, enum
and typedef, with a kernel's kfuncs. The raw and json formats are those of bpftool.`,
		Example: `  bpfsh btf dump /sys/kernel/btf/vmlinux > vmlinux.h
  bpfsh btf dump /sys/kernel/btf/vmlinux "struct list_head" vfs_read
  bpfsh btf dump --format raw --base vmlinux.btf module.btf`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "c" && format != "raw" && format != "json" {
				return usageErrorf("--format must be c, raw or json, not %q", format)
			}
			return dumpBTF(cmd, format, base, args[0], args[1:])
		},
	}
	cmd.Flags().StringVar(&format, "format", "c", "print as `FORMAT`: c, raw or json")
	cmd.Flags().StringVar(&base, "base", "", "the `BTF` file that split BTF, such as a module's, extends")
	return cmd
}

func dumpBTF(cmd *cobra.Command, format, basePath, path string, names []string) error {
	spec, err := openTypes(cmd, path, basePath)
	if err != nil {
		return err
	}
	types, err := typesNamed(spec, names)
	if err != nil {
		return err
	}
	if format == "c" {
		return dumpC(cmd.OutOrStdout(), spec, types)
	}
	return dumpRecords(cmd.OutOrStdout(), format, spec, types)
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
