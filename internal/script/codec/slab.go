package codec

import "go.starlark.net/starlark"

// A Slab decodes a run of values. Small records share allocations, which are a fifth of the cost of a callback.
type Slab struct {
	bytes   []byte
	records []Record
}

const (
	slabBytes   = 512
	slabRecords = 8
)

// Decode is the codec's Decode.
func (s *Slab) Decode(c *Codec, data []byte) (starlark.Value, error) {
	// A record that the script keeps holds on to its neighbours.
	if c.form != formRecord || c.size > slabBytes/slabRecords || len(data) < c.size {
		return c.Decode(data)
	}
	if len(s.bytes) < c.size {
		s.bytes = make([]byte, slabBytes)
	}
	if len(s.records) == 0 {
		s.records = make([]Record, slabRecords)
	}
	record := &s.records[0]
	record.codec, record.data = c, s.bytes[:copy(s.bytes, data[:c.size]):c.size]
	s.bytes, s.records = s.bytes[c.size:], s.records[1:]
	return record, nil
}
