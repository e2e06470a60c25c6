package cfi

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// spell gives a rule's columns as readelf's table has them.
func spell(rule Rule, names map[uint8]string) []string {
	place := func(p Place) string {
		if p.Where == AtCFA {
			return fmt.Sprintf("c%+d", p.Offset)
		}
		return "elsewhere"
	}
	return []string{fmt.Sprintf("%s%+d", names[rule.Base], rule.Offset), place(rule.PC), place(rule.FP), place(rule.Spare)}
}

func TestAgreesWithReadelf(t *testing.T) {
	testenv.RequireProgram(t, "readelf")
	libraries, _ := filepath.Glob("/usr/lib/*-linux-gnu/libc.so.6")
	if len(libraries) == 0 {
		testenv.Missing(t, "glibc")
	}
	for _, path := range libraries {
		file, err := objfile.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		table, err := Read(file)
		if err != nil {
			continue // a 32-bit one
		}
		listing, err := exec.Command("readelf", "--debug-dump=frames-interp,no-follow-links", path).Output()
		if err != nil {
			t.Fatal(err)
		}
		names, columns := map[uint8]string{7: "rsp", 6: "rbp", 3: "rbx"}, []string{"CFA", "ra", "rbp", "rbx"}
		if strings.Contains(path, "aarch64") {
			names, columns = map[uint8]string{31: "sp", 29: "x29", 19: "x19"}, []string{"CFA", "ra", "x29", "x19"}
		}
		var heading []string
		var end uint64
		compared := 0
		for line := range strings.Lines(string(listing)) {
			fields := strings.Fields(line)
			if len(fields) > 3 && (fields[3] == "FDE" || fields[3] == "CIE") {
				_, last, _ := strings.Cut(line, "..")
				end, _ = strconv.ParseUint(strings.TrimSpace(last), 16, 64)
				continue
			} else if len(fields) > 0 && fields[0] == "LOC" {
				heading = fields
			}
			if len(fields) == 0 || len(fields) != len(heading) || fields[1] == "ZERO" {
				continue
			}
			address, err := strconv.ParseUint(fields[0], 16, 64)
			rule := table.At(uint32(address)) // the C library's addresses are its offsets
			if err != nil || address >= end || fields[1] == "exp" || rule.Kind == Call && names[rule.Base] == "" || rule.Kind > Call {
				continue
			}
			for i, got := range spell(rule, names) {
				want := "elsewhere"
				if at := slices.Index(heading, columns[i]); at > 0 && (i == 0 || fields[at][0] == 'c') {
					want = fields[at]
				}
				if got != want {
					t.Fatalf("%s at %#x: %s is %s, and readelf has %s", path, address, columns[i], got, want)
				}
			}
			compared++
		}
		if compared < 10000 {
			t.Errorf("%s: only %d rows were compared", path, compared)
		}
	}
}

func TestDamageGivesAnErrorOrAnOrderedTable(t *testing.T) {
	image, err := os.ReadFile("/usr/bin/true")
	if err != nil {
		t.Fatal(err)
	}
	file, err := objfile.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	frames, random := file.Section(".eh_frame"), rand.New(rand.NewPCG(1, 2))
	for round := range 2000 {
		damaged := slices.Clone(image)
		for range 1 + round%4 {
			damaged[frames.Offset+random.Uint64N(frames.Size)] = byte(random.Uint32())
		}
		file, _ := objfile.Parse(damaged)
		table, err := Read(file)
		if err != nil {
			if !objfile.IsDamage(err) {
				t.Fatalf("round %d: %v", round, err)
			}
			continue
		}
		for i, row := range table.Rows {
			if i == 0 && row.Offset != 0 || i > 0 && row.Offset <= table.Rows[i-1].Offset {
				t.Fatalf("round %d: row %d is out of order", round, i)
			}
		}
	}
}
