package reader

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// seeds returns objects from both compilers, with most features between them.
func seeds(f *testing.F) (images [][]byte) {
	out := filepath.Join(f.TempDir(), "out")
	for _, command := range []string{
		"gcc -g -O2 kinds.c", "gcc -gdwarf-4 -O2 -gz optimised.c", "gcc -gdwarf-2 kernel.c", "gcc -g -O2 optimised.c",
		"clang -gdwarf-5 -O2 kernel.c", "clang -gdwarf-5 -O2 optimised.c", "clang -gdwarf-4 -target powerpc-linux-gnu kinds.c",
		"gcc -gdwarf-5 -fdebug-types-section first.c", "clang -gdwarf-4 classes.cc",
	} {
		args := strings.Fields(command)
		testenv.RequireProgram(f, args[0])
		cmd := exec.Command(args[0], append(args[1:], "-c", "-o", out)...)
		cmd.Dir = "../../testdata"
		if output, err := cmd.CombinedOutput(); err != nil {
			f.Fatalf("%s: %v\n%s", command, err, output)
		}
		image, err := os.ReadFile(out)
		if err != nil {
			f.Fatal(err)
		}
		images = append(images, image)
	}
	return images
}

// survive converts an image with one worker and with two, which must agree.
// The converters are reused, so whatever a failure leaves behind shows too.
func survive(t *testing.T, converters *[2]Converter, image []byte) {
	var outcomes [2]string
	for i := range converters {
		file, err := objfile.Parse(image)
		if err != nil {
			return
		}
		converters[i].Workers = i + 1
		table, _, err := converters[i].Convert(t.Context(), file.OwnDWARF())
		if err != nil {
			continue
		}
		outcomes[i] = string(table.Marshal())
		if _, err := flat.Parse(table.Marshal(), nil); err != nil {
			t.Fatal(err)
		}
	}
	if outcomes[0] != outcomes[1] {
		t.Fatal("the number of workers changed the outcome")
	}
}

func FuzzELF(f *testing.F) {
	for _, image := range seeds(f) {
		f.Add(image)
	}
	var converters [2]Converter
	f.Fuzz(func(t *testing.T, image []byte) { survive(t, &converters, image) })
}

// FuzzDWARF changes only the sections, so that every input gets past the ELF headers.
func FuzzDWARF(f *testing.F) {
	for _, image := range seeds(f) {
		file, err := objfile.Parse(image)
		if err != nil {
			f.Fatal(err)
		}
		section := func(name string) []byte { return objfile.Must(objfile.Must(file.DWARFSection(name)).Bytes()) }
		info := section(".debug_info")
		f.Add(append(info[:len(info):len(info)], info...), section(".debug_abbrev"), section(".debug_str"),
			section(".debug_str_offsets"), section(".debug_loclists"), file.BigEndian())
	}
	var converters [2]Converter
	f.Fuzz(func(t *testing.T, info, abbrev, str, offsets, lists []byte, bigEndian bool) {
		survive(t, &converters, wrap(bigEndian, []namedSection{
			{".debug_info", info}, {".debug_abbrev", abbrev}, {".debug_str", str}, {".debug_line_str", str},
			{".debug_str_offsets", offsets}, {".debug_addr", bytes.Repeat([]byte{1}, 256)},
			{".debug_loclists", lists}, {".debug_loc", lists}, {".debug_rnglists", lists}, {".debug_ranges", lists},
			{perCPUSection, make([]byte, 1<<13)},
		}))
	})
}

type namedSection struct {
	name string
	data []byte
}

// wrap makes an ELF executable of sections.
func wrap(bigEndian bool, sections []namedSection) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Shentsize: 64}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var order binary.ByteOrder = binary.LittleEndian
	if bigEndian {
		order, header.Ident[elf.EI_DATA] = binary.BigEndian, byte(elf.ELFDATA2MSB)
	}
	image, names, table := make([]byte, 64), []byte{0}, []elf.Section64{{}}
	for _, s := range sections {
		table = append(table, elf.Section64{Name: uint32(len(names)), Type: uint32(elf.SHT_PROGBITS), Off: uint64(len(image)), Size: uint64(len(s.data))})
		image, names = append(image, s.data...), append(append(names, s.name...), 0)
	}
	table = append(table, elf.Section64{Type: uint32(elf.SHT_STRTAB), Off: uint64(len(image)), Size: uint64(len(names))})
	image = append(image, names...)
	header.Shoff, header.Shnum, header.Shstrndx = uint64(len(image)), uint16(len(table)), uint16(len(table)-1)
	objfile.Must(binary.Encode(image, order, header))
	return objfile.Must(binary.Append(image, order, table))
}
