package attach

import (
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

var shared = sync.OnceValue(func() *Attacher { return New(ktypes.New("")) })

var check = testenv.Check

const mostCookies = 1024

// counter counts the runs of a probe, by cookie where the kind has one.
type counter struct {
	*Link
	slots   *ebpf.Map
	program *loader.Program
}

func (c *counter) Handle() (*ebpf.Map, error) { return c.slots, nil }

// prepare loads a counter for one process, and leaves attaching to the caller.
func prepare(t testing.TB, pid int, spellings ...string) *counter {
	t.Helper()
	return prepareCode(t, mostCookies, (*counter).code, pid, spellings...)
}

func prepareCode(t testing.TB, size uint32, code func(*counter, hook.Kind) *assemble.Func, pid int, spellings ...string) *counter {
	t.Helper()
	slots, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: size})
	check(t, errno.Explain(err, "make a map"))
	t.Cleanup(func() { slots.Close() })
	var hooks []hook.Hook
	for _, spelling := range spellings {
		h, err := hook.Parse(spelling)
		check(t, err)
		hooks = append(hooks, h)
	}
	process, err := pidns.Find(pid)
	check(t, err)
	plan, err := shared().Resolve(hooks, Scope{Process: process})
	check(t, err)
	filter, err := shared().NewFilter(process, nil)
	check(t, err)

	c := &counter{Link: shared().NewLink(plan, filter), slots: slots}
	t.Cleanup(func() { c.Close() })
	t.Cleanup(func() { filter.Close() })
	main, err := filter.Guard(code(c, hooks[0].Kind), hooks[0].Kind, source.Location{})
	check(t, err)
	c.program, err = loader.New(shared().types.Cache()).Load(main, c.Target(plan.Hooks, main, false))
	check(t, err)
	t.Cleanup(func() { c.program.Close() })
	return c
}

func (c *counter) code(kind hook.Kind) *assemble.Func {
	var at source.Location
	op := func(raw asm.Instruction) assemble.Instruction { return assemble.Op(raw, at) }
	key := asm.Mov.Imm(asm.R0, 0)
	if kind.HasCookie() {
		key = asm.FnGetAttachCookie.Call()
	}
	return &assemble.Func{Name: "count", Body: []assemble.Instruction{
		op(key), op(asm.StoreMem(asm.RFP, -4, asm.R0, asm.Word)),
		assemble.MapPointer(asm.R1, c, at), op(asm.Mov.Reg(asm.R2, asm.RFP)), op(asm.Add.Imm(asm.R2, -4)),
		op(asm.FnMapLookupElem.Call()), op(asm.JEq.Imm(asm.R0, 0, "out")),
		op(asm.Mov.Imm(asm.R1, 1)), op(asm.StoreXAdd(asm.R0, asm.R1, asm.DWord)),
		assemble.Label("out", at), op(asm.Mov.Imm(asm.R0, kind.NeutralResult())), op(asm.Return()),
	}}
}

func (c *counter) attach(t testing.TB) error {
	return c.Add(t.Context(), c.Hooks, nil, c.program.Program, c.program.Target)
}

func count(t testing.TB, pid int, spellings ...string) *counter {
	t.Helper()
	c := prepare(t, pid, spellings...)
	check(t, c.attach(t))
	check(t, c.Finish())
	return c
}

func (c *counter) at(t testing.TB, cookie uint32) (n uint64) {
	t.Helper()
	check(t, c.slots.Lookup(cookie, &n))
	return n
}

// onThreads runs work on that many threads, none of which does another's.
func onThreads(threads int, work func()) {
	var started, done sync.WaitGroup
	started.Add(threads)
	for range threads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
			work()
		})
	}
	done.Wait()
}

func openDescriptors(t testing.TB) int {
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(entries)
}
