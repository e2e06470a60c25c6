package aggregate

import (
	"reflect"
	"testing"

	"github.com/cilium/ebpf/btf"
)

func defaultLayout(t *testing.T, kind Kind) Layout {
	t.Helper()
	arguments := Arguments{}
	for _, parameter := range kind.Doc().Parameters {
		if parameter.Parts == nil {
			arguments[parameter.Name] = []int64{0}
		}
	}
	layout, err := kind.Layout(arguments)
	if err != nil || layout.Kind != kind {
		t.Fatalf("the layout of %s is %v: %v", kind, layout, err)
	}
	return layout
}

func TestKindsAreConsistent(t *testing.T) {
	for _, kind := range Kinds() {
		layout := defaultLayout(t, kind)
		if size, err := btf.Sizeof(layout.CellType()); err != nil || size != layout.CellSize() || size%8 != 0 {
			t.Errorf("a cell of %s has %d bytes, and its type %d: %v", kind, layout.CellSize(), size, err)
		}
		isNumber := kind.Form() == Number
		if isNumber != (len(kind.Fields()) == 0) || isNumber != (kind.Doc().SummaryType == "") {
			t.Errorf("%s must have fields and a type for its summary, unless it is a number", kind)
		}
	}
}

func TestMergingIsRecordingTogether(t *testing.T) {
	for _, kind := range Kinds() {
		layout := defaultLayout(t, kind)
		merged := summarize(layout)
		if !merged.Empty() {
			t.Errorf("empty cells of %s read as %v", kind, merged)
		}
		merged.Merge(summarize(layout, Signed(70), Signed(-3)))
		merged.Merge(summarize(layout, Signed(5)))
		if whole := summarize(layout, Signed(70), Signed(-3), Signed(5)); merged.Empty() || !reflect.DeepEqual(merged, whole) {
			t.Errorf("%s merges to %v, want %v", kind, merged, whole)
		}
	}
}
