// Package baseline keeps the figures that tests expect in a JSON file beside them.
package baseline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
)

// Figure is an exact number, or a median with its confidence interval.
type Figure struct {
	Value     json.Number
	Low, High json.Number // empty for an exact number
}

type interval struct {
	Median json.Number `json:"median"`
	Low    json.Number `json:"low"`
	High   json.Number `json:"high"`
}

// Float spells a finite number for a Figure.
func Float(x float64) json.Number { return json.Number(strconv.FormatFloat(x, 'g', -1, 64)) }

func (f Figure) MarshalJSON() ([]byte, error) {
	if f.Low == "" {
		return json.Marshal(f.Value)
	}
	return json.Marshal(interval{f.Value, f.Low, f.High})
}

// decodeFigure is not UnmarshalJSON, so that its caller can name the figure in an error.
func decodeFigure(text []byte) (f Figure, err error) {
	if bytes.HasPrefix(text, []byte("{")) {
		var i interval
		err = json.Unmarshal(text, &i)
		if f = (Figure{i.Median, i.Low, i.High}); err == nil && isNumber(f.Value) && isNumber(f.Low) && isNumber(f.High) {
			if exact(f.Low).Cmp(exact(f.High)) > 0 {
				return f, errors.New("has its low above its high")
			}
			return f, nil
		}
	} else if json.Unmarshal(text, &f.Value) == nil && isNumber(f.Value) {
		return f, nil
	}
	return f, fmt.Errorf("is %.40s; want a number, or an object of median, low and high", text)
}

// isNumber keeps out an exponent that would take all memory to write out.
func isNumber(n json.Number) bool {
	x, err := n.Float64()
	return err == nil && (x != 0 || len(n) < 8)
}

func exact(n json.Number) *big.Rat {
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

func (f Figure) bounds() (low, high *big.Rat) {
	if f.Low == "" {
		return exact(f.Value), exact(f.Value)
	}
	return exact(f.Low), exact(f.High)
}

// Tolerance allows a change of a fraction of the old figure, plus an amount.
type Tolerance struct{ Relative, Absolute float64 }

// Differs reports whether the gap between two figures, or between their intervals, is beyond a tolerance.
func (f Figure) Differs(old Figure, allowed Tolerance) bool {
	slack := new(big.Rat).Abs(exact(old.Value))
	slack.Mul(slack, exact(Float(allowed.Relative))).Add(slack, exact(Float(allowed.Absolute)))
	low, high := f.bounds()
	oldLow, oldHigh := old.bounds()
	return low.Sub(low, oldHigh).Cmp(slack) > 0 || oldLow.Sub(oldLow, high).Cmp(slack) > 0
}

func (f Figure) String() string {
	if f.Low == "" {
		return string(f.Value)
	}
	return fmt.Sprintf("%.4g (%.4g to %.4g)", approximately(f.Value), approximately(f.Low), approximately(f.High))
}

// ChangeFrom is the change as a percentage, or "" from zero.
func (f Figure) ChangeFrom(old Figure) string {
	from, to := approximately(old.Value), approximately(f.Value)
	if from == 0 {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", 100*(to-from)/max(from, -from))
}

func approximately(n json.Number) float64 {
	x, _ := n.Float64()
	return x
}
