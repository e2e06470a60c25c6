// Command btf measures bpfsh's BTF encoder beside pahole, cilium/ebpf and
// libbpf, on a debug kernel package. Run it with `make bench-btf`.
package main

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
)

const (
	bpfsh  = "bin/bpfsh"
	libbpf = "bin/libbpf-merge"
	judge  = "bench/btf/peers/btfdiff.py"
)

// kernelFlags are those of Linux 6.12's build.
var kernelFlags = []string{
	"-J", "-j2", "--lang_exclude=rust",
	"--btf_features=encode_force,var,float,enum64,decl_tag,type_tag,optimized_func,consistent_func,decl_tag_kfuncs",
}

type bench struct {
	pahole  string
	vmlinux string
	modules []string
	scratch string
	table   *tabwriter.Writer
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: btf PAHOLE FOLDER-OF-AN-UNPACKED-DEBUG-KERNEL")
	}
	b := &bench{pahole: os.Args[1], table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	check(filepath.WalkDir(os.Args[2], func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.Type().IsRegular():
		case strings.HasSuffix(path, ".ko"):
			b.modules = append(b.modules, path)
		case strings.HasPrefix(entry.Name(), "vmlinux"):
			b.vmlinux = path
		}
		return err
	}))
	b.scratch = must(os.MkdirTemp("", "bpfsh-bench-"))
	defer os.RemoveAll(b.scratch)
	fmt.Printf("%s and %d modules, on %d CPUs, beside pahole %s", filepath.Base(b.vmlinux), len(b.modules), runtime.NumCPU(),
		must(exec.Command(b.pahole, "--version").Output()))
	fmt.Fprintln(b.table, "\nmedians\tbpfsh\tpeer\tratio\ttarget\tverdict")

	// A child's peak memory counts its parent's, so this process stays small until they are done.
	b.kernel()
	b.agreement()
	b.allModules()
	b.inProcess()
	check(b.table.Flush())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (b *bench) file(name string) string { return filepath.Join(b.scratch, name) }

func (b *bench) report(what, format string, ours, peer []float64, target float64) {
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	ratio, verdict := median(peer)/median(ours), "MISSED"
	if ratio >= target {
		verdict = "met"
	}
	fmt.Fprintf(b.table, "%s\t"+format+"\t"+format+"\t%.2fx\t>= %gx\t%s\n", what, median(ours), median(peer), ratio, target, verdict)
}

// costs holds one figure for each run.
type costs struct{ cpu, wall, mebibytes []float64 }

func (c *costs) run(argv ...string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	start := time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("%.300s: %v\n%s", cmd, err, output)
	}
	c.wall = append(c.wall, time.Since(start).Seconds())
	c.cpu = append(c.cpu, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	c.mebibytes = append(c.mebibytes, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
}

// ours and peer are the commands that a kernel's build would run.
func (b *bench) ours(args ...string) []string {
	return slices.Concat([]string{bpfsh, "pahole"}, kernelFlags, args)
}

func (b *bench) peer(args ...string) []string {
	return slices.Concat([]string{b.pahole}, kernelFlags, args)
}

func (b *bench) kernel() {
	var warm, pahole, one, two costs
	to := func(name string) string { return "--btf_encode_detached=" + b.file(name) }
	warm.run(b.ours(to("two.btf"), b.vmlinux)...)
	for range 3 {
		pahole.run(b.peer(to("pahole.btf"), b.vmlinux)...)
		for range 3 {
			one.run(b.ours("-j1", to("one.btf"), b.vmlinux)...)
			two.run(b.ours(to("two.btf"), b.vmlinux)...)
			warm.run("cmp", b.file("one.btf"), b.file("two.btf"))
		}
	}
	b.report("vmlinux, CPU against pahole -j2", "%.2f s", two.cpu, pahole.cpu, 12)
	b.report("vmlinux, peak memory against pahole -j2", "%.0f MiB", two.mebibytes, pahole.mebibytes, 4)
	b.report("vmlinux, two workers against one, wall", "%.2f s", two.wall, one.wall, 1.5)
}

// agreement stops the run unless the output matches pahole's.
func (b *bench) agreement() {
	for _, flags := range []string{
		"--min 100 --kind struct --kind union --kind enum --kind typedef --kind var",
		"--min 97.5 --kind func",
	} {
		cmd := exec.Command(judge, append(strings.Fields(flags), "--max-ratio", "1.02", "--show", "0", b.file("pahole.btf"), b.file("two.btf"))...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			log.Fatalf("the output does not agree with pahole's: %v", err)
		}
	}
}

func (b *bench) allModules() {
	fmt.Println("converting the modules, which takes pahole over two minutes")
	var ours costs
	encode := append([]string{bpfsh, "btf", "encode", "-j2", "--base", b.file("two.btf"), "-o", b.file("modules")}, b.modules...)
	ours.run(encode...)
	var each, pahole costs
	for _, module := range b.modules {
		image, copied := must(os.ReadFile(module)), b.file("module.ko")
		check(os.WriteFile(copied, image, 0o644))
		pahole.run(b.peer("--btf_base", b.vmlinux, copied)...)
		check(os.WriteFile(copied, image, 0o644))
		each.run(b.ours("--btf_base", b.vmlinux, copied)...)
	}
	b.report("the median module, CPU against pahole", "%.3f s", each.cpu, pahole.cpu, 5)
	var total float64
	for _, seconds := range pahole.cpu {
		total += seconds
	}
	ours.run(encode...)
	ours.run(encode...)
	b.report("all modules, CPU against a pahole run for each", "%.1f s", ours.cpu, []float64{total}, 10)
}

func milliseconds(work func()) float64 {
	runtime.GC()
	start := time.Now()
	work()
	return time.Since(start).Seconds() * 1000
}

func (b *bench) inProcess() {
	raw := must(os.ReadFile(b.file("pahole.btf")))
	copies := []*btfbuilder.Table{must(btfbuilder.Parse(raw, nil)), must(btfbuilder.Parse(raw, nil))}
	const rounds = 11

	var ours, peer []float64
	var merged *btfbuilder.Table
	for range rounds {
		ours = append(ours, milliseconds(func() { merged = must(btfbuilder.Merge(copies...)) }))
		var seconds float64
		var types int
		must(fmt.Sscan(string(must(exec.Command(libbpf, b.file("pahole.btf")).Output())), &seconds, &types))
		if peer = append(peer, seconds*1000); merged.Len() > types {
			log.Fatalf("merging leaves %d types, and libbpf %d", merged.Len(), types)
		}
	}
	b.report("merging two kernels against libbpf", "%.0f ms", ours, peer, 1)

	var types []btf.Type
	for typ, err := range must(copies[0].Spec()).All() {
		types = append(types, must(typ, err))
	}
	ours, peer = nil, nil
	for range rounds {
		var mine, theirs []byte
		ours = append(ours, milliseconds(func() { mine = must(btfbuilder.NewTable(types...)).Marshal() }))
		peer = append(peer, milliseconds(func() { theirs = must(must(btf.NewBuilder(types, nil)).Marshal(nil, nil)) }))
		if len(mine) != len(theirs) {
			log.Fatalf("marshalling gives %d bytes, and cilium/ebpf %d", len(mine), len(theirs))
		}
	}
	b.report("marshalling all types against cilium/ebpf", "%.0f ms", ours, peer, 2)
}
