package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"
	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
)

func newBTFCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "btf",
		Short: "Print, examine, make and merge BTF files",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newBTFDumpCommand(), newBTFEncodeCommand(), newBTFLayoutCommand(), newBTFMergeCommand())
	return cmd
}

// openTypes reads any file that has types, and says what BTF could not express of its DWARF.
func openTypes(cmd *cobra.Command, path, basePath string) (*ktypes.Spec, error) {
	var base *ktypes.Spec
	if basePath != "" {
		var err error
		if base, err = ktypes.OpenOrConvert(cmd.Context(), basePath); err != nil {
			return nil, err
		}
	}
	spec, omissions, err := ktypes.OpenToShow(cmd.Context(), path, base)
	if err != nil {
		return nil, err
	}
	for _, omission := range omissions {
		if aboutCode := strings.Contains(omission.What, "function") || strings.Contains(omission.What, "variable"); !aboutCode || cmd.Name() != "layout" {
			fmt.Fprintln(cmd.ErrOrStderr(), "bpfsh: note:", omission)
		}
	}
	return spec, spec.NoteTarget()
}

// typesNamed returns every type of each name or ID, so that none is ambiguous.
func typesNamed(spec *ktypes.Spec, names []string) (all []btf.Type, _ error) {
	for _, name := range names {
		types, err := spec.Named(name)
		if err == nil && len(types) == 0 {
			types, err = spec.Named(nameInBTF(name))
		}
		if id, numberErr := strconv.ParseUint(name, 10, 32); numberErr == nil {
			types = []btf.Type{nil}
			types[0], err = spec.ByID(btf.TypeID(id))
		} else if err == nil && len(types) == 0 {
			types = []btf.Type{nil}
			types[0], err = spec.Lookup(name)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, types...)
	}
	return all, nil
}

// nameInBTF spells a C++ name as the converter does, which is without its namespaces.
func nameInBTF(name string) string {
	name = strings.TrimPrefix(strings.TrimPrefix(name, "class "), "struct ")
	plain, _, _ := strings.Cut(name, "<")
	if at := strings.LastIndex(plain, "::"); at >= 0 {
		name = name[at+2:]
	}
	return cdecl.BTFName(name)
}
