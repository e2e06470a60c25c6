package inflate

import (
	"bytes"
	"compress/zlib"
	"io"
	"math/rand/v2"
	"testing"
)

// sample has literals of very unequal frequency, and matches of every length and distance.
func sample(random *rand.Rand, size int) (data []byte) {
	for len(data) < size {
		if len(data) == 0 || random.IntN(4) > 0 {
			data = append(data, byte(random.ExpFloat64()*12))
			continue
		}
		distance := 1 + random.IntN(min(len(data), 1<<random.IntN(16)))
		for range random.IntN(1 << random.IntN(10)) {
			data = append(data, data[len(data)-distance])
		}
	}
	return data[:size]
}

func pack(data []byte, level int) []byte {
	var stream bytes.Buffer
	w, _ := zlib.NewWriterLevel(&stream, level)
	_, _ = w.Write(data)
	w.Close()
	return stream.Bytes()
}

var levels = []int{zlib.HuffmanOnly, zlib.NoCompression, zlib.BestSpeed, zlib.BestCompression}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, data := range [][]byte{nil, []byte("aaaaaaaaab"), make([]byte, 1<<20), sample(random, 1000), sample(random, 1<<20)} {
		for _, level := range levels {
			stream := pack(data, level)
			got, err := Append([]byte("before"), stream, len(data))
			if err != nil || string(got) != "before"+string(data) {
				t.Errorf("%d bytes at level %d gave %d, and %v", len(data), level, len(got), err)
			}
			for _, size := range []int{len(data) - 1, len(data) + 1, 1 << 40} {
				if _, err := Append(nil, stream, size); err == nil {
					t.Errorf("%d bytes at level %d passed for %d", len(data), level, size)
				}
			}
		}
	}
}

// agree fails if the standard library reads a stream and Append reads it otherwise.
// Append also takes a code that leaves bit patterns unused, if the checksum is right.
func agree(t *testing.T, stream []byte) {
	var want []byte
	r, err := zlib.NewReader(bytes.NewReader(stream))
	if err == nil {
		want, err = io.ReadAll(r)
	}
	if err != nil {
		_, _ = Append(nil, stream, 1<<20)
	}
	const presetDictionary = 0x20
	if got, own := Append(nil, stream, len(want)); err == nil && stream[1]&presetDictionary == 0 && own != nil || own == nil && !bytes.Equal(got, want) {
		t.Fatalf("%x gave %d bytes and %v, not %d and %v", stream, len(got), own, len(want), err)
	}
}

func TestDamageIsNoticed(t *testing.T) {
	data := sample(rand.New(rand.NewPCG(3, 4)), 3000)
	for _, level := range levels {
		stream := pack(data, level)
		for i := range stream {
			if _, err := Append(nil, stream[:i], len(data)); err == nil {
				t.Fatalf("%d of %d bytes passed", i, len(stream))
			}
			damaged := bytes.Clone(stream)
			damaged[i] ^= 1 << (i % 8)
			agree(t, damaged)
		}
	}
}

func FuzzAppend(f *testing.F) {
	for _, level := range levels {
		f.Add(pack(sample(rand.New(rand.NewPCG(5, 6)), 600), level))
	}
	f.Add(pack([]byte("aaaaaaaaab"), zlib.BestCompression))
	f.Fuzz(agree)
}
