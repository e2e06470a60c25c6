package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func newBTFEncodeCommand() *cobra.Command {
	var job encodeJob
	cmd := &cobra.Command{
		Use:   "encode [flags] -o OUT ELF...",
		Short: "Convert the DWARF of ELF files to raw BTF",
		Long: `Convert the DWARF of ELF files, or of their separate debug files, to raw BTF.

For several inputs OUT is a folder, and each NAME is written to OUT/NAME.btf.
What BTF cannot express is counted on standard error.`,
		Example: `  bpfsh btf encode -o vmlinux.btf vmlinux
  bpfsh btf encode --base vmlinux.btf -o modules $(find . -name '*.ko')`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if job.jobs < 0 {
				return usageErrorf("--jobs %d is negative", job.jobs)
			}
			if len(args) == 1 {
				tuneForFile(args[0])
			}
			job.inputs, job.stderr = args, cmd.ErrOrStderr()
			return job.run(cmd.Context())
		},
	}
	cmd.Flags().StringVarP(&job.out, "output", "o", "", "write to the file or folder `OUT`")
	cmd.Flags().IntVarP(&job.jobs, "jobs", "j", 0, "use `N` workers (default: one for each CPU)")
	cmd.Flags().StringVar(&job.base, "base", "", "write split BTF that extends the types of this `BTF` or ELF file")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

func newBTFMergeCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "merge -o OUT BTF...",
		Short: "Merge BTF files and deduplicate their types",
		Long: `Merge files of raw BTF, or the .BTF sections of ELF files, into one file that
holds each distinct type once.`,
		Example: `  bpfsh btf merge -o all.btf client.btf server.btf`,
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return mergeBTF(out, args) },
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "write to the file `OUT`")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

func mergeBTF(out string, paths []string) error {
	if err := checkOutput(out); err != nil {
		return err
	}
	tables := make([]*btfbuilder.Table, len(paths))
	for i, path := range paths {
		spec, err := ktypes.Open(path, nil)
		if err != nil {
			return err
		}
		if tables[i], err = spec.Table(); err != nil {
			return err
		}
	}
	merged, err := btfbuilder.Merge(tables...)
	if err != nil {
		return err
	}
	return atomicfile.Save(out, merged.Marshal())
}

// checkOutput refuses to replace an ELF file, as a slip in the arguments would.
func checkOutput(path string) error {
	if path == "" {
		return usageErrorf("the output's name is empty")
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // writing reports what is wrong
	}
	var magic [4]byte
	if file, err := os.Open(path); err == nil {
		_, _ = io.ReadFull(file, magic[:])
		file.Close()
	}
	if string(magic[:]) == "\x7fELF" {
		return usageErrorf("the output %s is an ELF file, which raw BTF would replace; choose another name", path)
	}
	return nil
}

type encodeJob struct {
	inputs    []string
	out, base string
	jobs      int
	stderr    io.Writer
}

func (j *encodeJob) run(ctx context.Context) error {
	outputs, folder, err := j.outputs()
	if err != nil {
		return err
	}
	opts := dwarf.Options{Jobs: j.jobs}
	if j.base != "" {
		base, err := ktypes.OpenOrConvert(ctx, j.base)
		if err != nil {
			return fmt.Errorf("--base: %w", err)
		}
		if opts.Base, err = base.Table(); err != nil {
			return fmt.Errorf("--base: %w", err)
		}
	}
	if folder {
		if err := os.MkdirAll(j.out, 0o777); err != nil {
			return err
		}
	}
	bar := newProgressLine(j.stderr)
	defer bar.erase()
	if bar.terminal {
		opts.Progress = bar.show
	}

	failed := 0
	omissions := make([][]dwarf.Omission, len(j.inputs))
	err = dwarf.ConvertAll(ctx, j.inputs, opts, func(i int, result *dwarf.Result, err error) error {
		switch {
		case err == nil:
			omissions[i] = result.Omissions
			return atomicfile.Save(outputs[i], result.Table.Marshal())
		case len(j.inputs) == 1:
			return err
		}
		failed++
		bar.erase()
		fmt.Fprintln(j.stderr, "bpfsh:", render.EscapeLines(err.Error()))
		return nil
	})
	if err != nil {
		return err
	}
	bar.erase()
	for _, o := range sumOmissions(omissions) {
		fmt.Fprintln(j.stderr, "bpfsh: note:", o)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d files could not be converted", failed, len(j.inputs))
	}
	return nil
}

// outputs names each input's output, and says whether they go in a folder.
func (j *encodeJob) outputs() (paths []string, folder bool, err error) {
	info, err := os.Stat(j.out)
	isFolder := err == nil && info.IsDir()
	if j.out == "" || len(j.inputs) == 1 && !isFolder && !strings.HasSuffix(j.out, "/") {
		return []string{j.out}, false, errors.Join(checkOutput(j.out), checkNotBase(j.out, j.base))
	}
	if err == nil && !isFolder {
		return nil, false, usageErrorf("the output for several inputs is a folder, but %s is a file", j.out)
	}
	inputOf := map[string]string{}
	for _, input := range j.inputs {
		path := filepath.Join(j.out, filepath.Base(input)+".btf")
		if other, taken := inputOf[path]; taken {
			return nil, false, usageErrorf("both %s and %s would be written to %s; convert them separately", other, input, path)
		}
		if err := errors.Join(checkOutput(path), checkNotBase(path, j.base)); err != nil {
			return nil, false, err
		}
		inputOf[path], paths = input, append(paths, path)
	}
	return paths, true, nil
}

func checkNotBase(output, base string) error {
	a, errA := os.Stat(output)
	b, errB := os.Stat(base)
	if errA == nil && errB == nil && os.SameFile(a, b) {
		return usageErrorf("the output %s would replace the base, without which it cannot be read", output)
	}
	return nil
}

// sumOmissions adds up the files' counts for each reason.
func sumOmissions(files [][]dwarf.Omission) (sums []dwarf.Omission) {
	index := map[string]int{}
	for _, omissions := range files {
		for _, o := range omissions {
			if i, seen := index[o.What]; seen {
				sums[i].Count += o.Count
			} else {
				index[o.What], sums = len(sums), append(sums, o)
			}
		}
	}
	return sums
}

// progressLine shows how far a run has got, once that has taken a while.
type progressLine struct {
	out      io.Writer
	terminal bool
	due      time.Time
	visible  bool
}

func newProgressLine(out io.Writer) *progressLine {
	file, ok := out.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &progressLine{out: out, terminal: terminal, due: time.Now().Add(300 * time.Millisecond)}
}

func (p *progressLine) show(done float64) {
	const width = 20
	if now := time.Now(); now.After(p.due) {
		p.due, p.visible = now.Add(100*time.Millisecond), true
		fmt.Fprintf(p.out, "\rreading DWARF [%-*s] %3d%%", width, strings.Repeat("#", int(done*width)), int(done*100))
	}
}

func (p *progressLine) erase() {
	if p.visible {
		p.visible = false
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
