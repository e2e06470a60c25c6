package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

func newPaholeCommand() *cobra.Command {
	var job paholeJob
	cmd := &cobra.Command{
		Use:   "pahole [flags] ELF",
		Short: "Stand in for pahole in a kernel's build",
		Long: `Make BTF as pahole does for the builds of Linux 5.15 and later, with its flags.

A link to bpfsh whose name ends in "pahole", such as bpfsh-pahole, runs this command.`,
		Example: `  make PAHOLE=bpfsh-pahole
  bpfsh pahole -J --btf_features=default --btf_base vmlinux module.ko`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case job.answer != "":
				_, err := fmt.Fprintln(cmd.OutOrStdout(), job.answer)
				return err
			case !job.inFile && job.detached == "":
				return usageErrorf("give -J or --btf_encode_detached, as this only makes BTF; `bpfsh btf` prints types")
			case len(args) != 1:
				return usageErrorf("give one ELF file, not %d", len(args))
			}
			return job.run(cmd.Context(), args[0], cmd.ErrOrStderr())
		},
	}
	job.addFlags(cmd)
	return cmd
}

type paholeJob struct {
	inFile, verbose              bool
	detached, base               string
	jobs                         uint
	features                     featureSet
	onlyLanguages, skipLanguages []string
	answer                       string // to a flag such as --version
}

func (j *paholeJob) run(ctx context.Context, path string, stderr io.Writer) (err error) {
	const mostJobs = 1 << 10
	opts := dwarf.Options{Jobs: int(min(j.jobs, mostJobs))}
	if opts.Features, err = j.conversionFeatures(); err != nil {
		return err
	}
	if j.detached != "" {
		if err := errors.Join(checkOutput(j.detached), checkNotBase(j.detached, j.base)); err != nil {
			return err
		}
	} else if err := checkNotBase(path, j.base); err != nil {
		return err
	}
	if small := tuneForFile(path); small {
		opts.Jobs = 1 // a build has other modules for the other CPUs
	}
	if j.base != "" {
		if opts.Base, err = readBase(j.base); err != nil {
			return fmt.Errorf("--btf_base %s: %w", j.base, err)
		}
	}
	result, err := dwarf.Convert(ctx, path, opts)
	if err != nil {
		return err
	}
	if j.verbose {
		for _, o := range result.Omissions {
			fmt.Fprintln(stderr, "bpfsh: note:", o)
		}
	}
	table := (*flat.Table)(result.Table)
	if j.detached != "" {
		return atomicfile.Save(j.detached, j.marshal(table))
	}
	var distilled []byte
	if j.features.on["distilled_base"] && j.base != "" {
		if table, err = table.Distill(); err != nil {
			return fmt.Errorf("--btf_base %s: %w", j.base, err)
		}
		distilled = table.Base().Marshal()
	}
	return writeSections(path, objfile.NewSection{Name: ".BTF", Data: j.marshal(table)}, objfile.NewSection{Name: ".BTF.base", Data: distilled})
}

// marshal leaves the layout of split BTF to its base.
func (j *paholeJob) marshal(table *flat.Table) []byte {
	if j.features.on["layout"] && table.Base() == nil {
		return table.MarshalWithLayout()
	}
	return table.Marshal()
}

// readBase reads raw BTF or a .BTF section. It is most of the work for a small module.
func readBase(path string) (*btfbuilder.Table, error) {
	raw, err := objfile.MapSection(path, ".BTF")
	if err != nil {
		return nil, err
	}
	table, err := flat.ParseBase(raw)
	return (*btfbuilder.Table)(table), err
}

func writeSections(path string, sections ...objfile.NewSection) error {
	if objfile.IsArchive(path) {
		return fmt.Errorf("%s: an archive has no sections; use --btf_encode_detached", path)
	}
	file, err := objfile.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if file.Section(".BTF.ext") != nil {
		return fmt.Errorf("%s: its .BTF.ext section refers to the .BTF that it has; use --btf_encode_detached", path)
	}
	return atomicfile.Rebuild(path, func(out *os.File) error { return file.CopyWithSections(out, sections...) })
}
