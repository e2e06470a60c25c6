package ktypes_test

import (
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// It follows every pointer from the task, in the excerpts and in the whole at once.
func TestExcerptsAgreeWithTheKernel(t *testing.T) {
	kernel := ktypes.New("")
	excerpt, err := kernel.Task()
	testenv.Check(t, err)
	whole, err := kernel.Lookup("struct task_struct")
	testenv.Check(t, err)
	if excerpt == whole || !kernel.Owns(excerpt) {
		t.Fatal("the task should be a copy that the kernel owns")
	}
	seen := map[btf.Type]bool{}
	for queue := [][2]btf.Type{{excerpt, whole}}; len(queue) > 0; queue = queue[1:] {
		got, want := btf.UnderlyingType(queue[0][0]), btf.UnderlyingType(queue[0][1])
		if btfbuilder.Name(got) != btfbuilder.Name(want) {
			t.Fatalf("%v stands for %v", got, want)
		}
		if pointer, ok := got.(*btf.Pointer); ok {
			queue = append(queue, [2]btf.Type{pointer.Target, want.(*btf.Pointer).Target})
		}
		wantMembers, err := btfbuilder.Members(want)
		if err != nil || seen[want] {
			continue
		}
		if declared, ok := got.(*btf.Fwd); ok {
			got, _ = kernel.Define(declared)
		}
		gotMembers, err := btfbuilder.Members(got)
		if seen[want] = true; err != nil || len(gotMembers) != len(wantMembers) {
			t.Fatalf("%v has %d members, want %d (%v)", want, len(gotMembers), len(wantMembers), err)
		}
		for i, member := range gotMembers {
			if other := wantMembers[i]; member.Name != other.Name || member.Offset != other.Offset || member.BitfieldSize != other.BitfieldSize {
				t.Fatalf("%v has %v, want %v", want, member, other)
			}
			queue = append(queue, [2]btf.Type{member.Type, wantMembers[i].Type})
		}
	}
	if len(seen) < 100 {
		t.Errorf("only %d structs were reached", len(seen))
	}
}
