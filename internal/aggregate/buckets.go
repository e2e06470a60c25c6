package aggregate

import (
	"math/big"
	"math/bits"
	"strconv"
)

// Linear reports whether this is a linear histogram.
func (l Layout) Linear() bool { return l.Step != 0 }

func (l Layout) steps() uint64 { return (uint64(l.High-l.Low)-1)/uint64(l.Step) + 1 }

// NegativeBase is the first bucket for negative samples in a logarithmic
// histogram, and the number of buckets for each sign.
func (l Layout) NegativeBase() int { return (65 - l.Precision) << l.Precision }

// Buckets is the number of buckets in a cell. A linear histogram has one for
// samples below Low, then the steps, then one for High and above.
func (l Layout) Buckets() int {
	switch {
	case l.Kind.Form() != Distribution:
		return 0
	case l.Linear():
		return int(l.steps()) + 2
	}
	return 2 * l.NegativeBase()
}

// Index is the bucket of a sample.
func (l Layout) Index(v Int) int {
	switch {
	case !l.Linear() && v.Negative():
		return l.NegativeBase() + LogIndex(^v.lo, l.Precision)
	case !l.Linear():
		return LogIndex(v.lo, l.Precision)
	case v.Cmp(Signed(l.Low)) < 0:
		return 0
	case v.Cmp(Signed(l.High)) >= 0:
		return l.Buckets() - 1
	}
	return 1 + int((v.lo-uint64(l.Low))/uint64(l.Step))
}

// LogIndex is the bucket of a magnitude: v itself, or ^v for a negative v.
func LogIndex(m uint64, precision int) int {
	if m < 1<<precision {
		return int(m)
	}
	shift := bits.Len64(m) - 1 - precision
	return shift<<precision + int(m>>shift)
}

// logStart is the least magnitude in a bucket.
func logStart(index, precision int) Int {
	if index < 1<<precision {
		return Signed(int64(index))
	}
	shift := index>>precision - 1
	mantissa := uint64(index - shift<<precision)
	return Int{int64(mantissa >> (64 - shift)), mantissa << shift}
}

// Bucket counts the samples from Low up to but excluding High.
type Bucket struct {
	Low, High     Int
	NoLow, NoHigh bool // the two ends of a linear histogram are open
	Count         uint64
}

// bucketAt describes the bucket with this rank in order of value, and gives its index.
func (l Layout) bucketAt(rank int) (Bucket, int) {
	negatives := l.NegativeBase()
	switch {
	case !l.Linear() && rank < negatives:
		i := negatives - 1 - rank
		return Bucket{Low: logStart(i+1, l.Precision).neg(), High: logStart(i, l.Precision).neg()}, negatives + i
	case !l.Linear():
		i := rank - negatives
		return Bucket{Low: logStart(i, l.Precision), High: logStart(i+1, l.Precision)}, i
	case rank == 0:
		return Bucket{NoLow: true, High: Signed(l.Low)}, rank
	case rank == l.Buckets()-1:
		return Bucket{Low: Signed(l.High), NoHigh: true}, rank
	}
	low := Signed(l.Low + int64(rank-1)*l.Step)
	return Bucket{Low: low, High: minInt(low.Add(Signed(l.Step)), Signed(l.High))}, rank
}

// Edges lists the High of each bucket that has one, in order.
func (l Layout) Edges() []Int {
	var edges []Int
	for rank := range l.Buckets() {
		if b, _ := l.bucketAt(rank); !b.NoHigh {
			edges = append(edges, b.High)
		}
	}
	return edges
}

func (s *Summary) addToBucket(index int, n uint64) {
	if s.buckets == nil {
		s.buckets = make([]uint64, s.Layout.Buckets())
	}
	s.buckets[index] += n
}

// Buckets lists the buckets in order, from the first with a sample to the last.
func (s *Summary) Buckets() []Bucket {
	var list []Bucket
	used := 0
	for rank := range s.buckets {
		b, index := s.Layout.bucketAt(rank)
		if b.Count = s.buckets[index]; b.Count > 0 {
			used = len(list) + 1
		}
		if used > 0 {
			list = append(list, b)
		}
	}
	return list[:used]
}

// Percentile estimates the least sample that p percent (0 to 100) of all are
// at or below. The result lies in that sample's bucket and between Min and Max.
func (s *Summary) Percentile(p float64) (*big.Int, bool) {
	rank := nearestRank(p, s.Count)
	switch {
	case s.Count == 0 || !s.bounded:
		return nil, false
	case rank <= 1:
		return s.min.Big(), true
	case rank >= s.Count:
		return s.max.Big(), true
	}
	for _, b := range s.Buckets() {
		if rank > b.Count {
			rank -= b.Count
			continue
		}
		low, high := s.min, s.max.Add(Signed(1))
		if !b.NoLow {
			low = minInt(maxInt(low, b.Low), s.max)
		}
		if !b.NoHigh {
			high = maxInt(minInt(high, b.High), low)
		}
		// As if the samples were spread evenly over [low, high).
		n := high.Add(low.neg()).Big()
		n.Mul(n, Unsigned(rank).Add(Unsigned(rank-1)).Big())
		n.Quo(n, Unsigned(b.Count).Add(Unsigned(b.Count)).Big())
		return n.Add(n, low.Big()), true
	}
	return nil, false
}

// nearestRank is ceil(p/100 * count), taking p as the decimal that was written.
func nearestRank(p float64, count uint64) uint64 {
	share, _ := new(big.Rat).SetString(strconv.FormatFloat(p, 'f', -1, 64))
	share.Mul(share, new(big.Rat).SetFrac(new(big.Int).SetUint64(count), big.NewInt(100)))
	rank := new(big.Int).Quo(share.Num(), share.Denom()).Uint64()
	if !share.IsInt() {
		rank++
	}
	return rank
}
