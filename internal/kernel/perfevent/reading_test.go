package perfevent

import (
	"math"
	"testing"
)

func TestScaling(t *testing.T) {
	for _, test := range []struct {
		reading Reading
		want    uint64
		known   bool
	}{
		{Reading{0, 0, 0}, 0, true},
		{Reading{7, 10, 10}, 7, true},
		{Reading{7, 30, 10}, 21, true},
		{Reading{0, 30, 0}, 0, false},
		{Reading{1 << 50, 1 << 41, 1 << 40}, 1 << 51, true},
		{Reading{1 << 63, 4, 1}, math.MaxUint64, true},
	} {
		if got, known := test.reading.Scaled(); got != test.want || known != test.known {
			t.Errorf("%+v scales to %d, %v", test.reading, got, known)
		}
	}
}

func TestEachCPUIsScaledBeforeTheSum(t *testing.T) {
	busy, idle, starved := Reading{1000, 100, 50}, Reading{0, 100, 100}, Reading{0, 50, 0}
	for _, test := range []struct {
		readings []Reading
		want     Total
	}{
		{nil, Total{Known: true}},
		{[]Reading{busy, idle}, Total{1000, 200, 150, 2000, true}},
		{[]Reading{busy, {}}, Total{1000, 100, 50, 2000, true}},
		{[]Reading{busy, starved}, Total{1000, 150, 50, 3000, true}},
		{[]Reading{starved, {}}, Total{0, 50, 0, 0, false}},
		// A thread that spent 60 on one kind of core and 40 on the other missed nothing.
		{[]Reading{Reading{600, 100, 60}.onOtherCores(Reading{200, 100, 40})}, Total{800, 100, 100, 800, true}},
		{[]Reading{Reading{300, 100, 30}.onOtherCores(Reading{100, 100, 20})}, Total{400, 100, 50, 800, true}},
	} {
		if got := Sum(test.readings); got != test.want {
			t.Errorf("%v add up to %+v, want %+v", test.readings, got, test.want)
		}
	}
}
