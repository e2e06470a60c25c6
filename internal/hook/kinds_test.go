package hook

import (
	"strings"
	"testing"
)

func TestEachNameMeansOneKind(t *testing.T) {
	for _, kind := range Kinds() {
		for _, word := range append([]string{kind.String()}, kind.facts().aliases...) {
			if named, _ := KindNamed(word); named != kind {
				t.Errorf("%q means both %s and %s", word, named, kind)
			}
		}
	}
}

func TestDescriptionsAreComplete(t *testing.T) {
	for _, kind := range Kinds() {
		if facts := kind.facts(); facts.usage == "" && !kind.TakesPacket() || facts.parse == nil || facts.program == 0 {
			t.Fatalf("%s lacks its usage, its parser or its program type", kind)
		}
		if start := kind.Completion(); start != "" && !strings.HasPrefix(start, kind.String()+":") {
			t.Errorf("%s is completed as %q", kind, start)
		}
		if kind.ChangesKernel() && kind.Trial() != "" {
			t.Errorf("bpfsh doctor would attach %s, which changes what the kernel does", kind.Trial())
		}
		if kind.Trial() == "" {
			continue
		}
		if h, err := Parse(kind.Trial()); err != nil || h.IsBare() || h.IsPattern() || h.Kind.ProgramType() != kind.ProgramType() {
			t.Errorf("the trial of %s is %q: %v", kind, kind.Trial(), err)
		}
	}
}
