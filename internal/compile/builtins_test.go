package compile

import (
	"slices"
	"testing"

	"github.com/bpfsh/bpfsh/internal/aggregate"
)

func TestBuiltinsAreDeclaredOnceAndInFull(t *testing.T) {
	for i, b := range builtins {
		if builtinNamed(b.name()) != &builtins[i] || slices.Contains(pureNames, b.name()) {
			t.Errorf("%s is declared twice", b.name())
		}
		if b.code == nil {
			t.Errorf("%s has no code", b.name())
		}
		owner, _ := b.split()
		if onlyInProbes := Namespace(owner) == Current || Namespace(owner) == BPF; onlyInProbes && b.help == "" {
			t.Errorf("%s has no help", b.name())
		}
	}
}

func TestEveryAggregationHasAnEmitter(t *testing.T) {
	for _, kind := range aggregate.Kinds() {
		if emitters[kind].update == nil {
			t.Errorf("%s has no emitter", kind)
		}
	}
}
