package baseline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/source"
)

const version = 1

// ThreadKey is where a test's thread has its *File.
const ThreadKey = "bpfsh.baselines"

// Figures are by their names.
type Figures = map[string]Figure

// File is the baselines of one file of tests, during a run of it.
type File struct {
	Path string
	// Update makes each test's figures the new baseline.
	Update bool
	// Test is the one that is running, or "".
	Test string

	stored, kept, pending map[string]Figures
	used                  map[string]bool
}

// Beside names the file that belongs to a file of tests.
func Beside(tests string) string { return strings.TrimSuffix(tests, ".star") + ".json" }

// Take returns the stored figures of a name, or nil, and notes the new ones. A name is taken once.
func (f *File) Take(name string, figures Figures) (old Figures, err error) {
	if f.stored == nil {
		if f.stored, err = read(f.Path); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		f.kept, f.pending, f.used = map[string]Figures{}, map[string]Figures{}, map[string]bool{}
	}
	if f.used[name] {
		return nil, fmt.Errorf("there is a baseline named %q already; give this one a name of its own", name)
	}
	f.used[name], f.pending[name] = true, figures
	return f.stored[name], nil
}

// EndTest keeps the figures of a test that passed, for Save.
func (f *File) EndTest(passed bool) {
	if passed {
		maps.Copy(f.kept, f.pending)
	}
	f.Test = ""
	clear(f.pending)
}

// Save writes the file if the update changed it. Unless every test has passed, baselines that none took stay.
func (f *File) Save(allPassed bool) (changed bool, err error) {
	if !f.Update || len(f.kept) == 0 {
		return false, nil
	}
	all := f.kept
	if !allPassed {
		all = maps.Clone(f.stored)
		maps.Copy(all, f.kept)
	}
	if maps.EqualFunc(all, f.stored, maps.Equal) {
		return false, nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(contents[Figure]{version, all}); err != nil {
		return false, err
	}
	return true, atomicfile.Save(f.Path, text.Bytes())
}

type contents[T any] struct {
	Version   int                     `json:"version"`
	Baselines map[string]map[string]T `json:"baselines"`
}

func read(path string) (map[string]Figures, error) {
	stored := map[string]Figures{}
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	} else if err != nil {
		return nil, errors.Unwrap(err)
	}
	text, err := source.WithoutBOM(string(raw))
	if err != nil || strings.TrimSpace(text) == "" {
		return stored, err
	}
	var file contents[json.RawMessage]
	err = json.Unmarshal([]byte(text), &file)
	switch malformed := (*json.SyntaxError)(nil); {
	case errors.As(err, &malformed):
		return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:malformed.Offset], "\n"), err)
	case file.Version > version:
		return nil, fmt.Errorf("it has version %d, and this bpfsh reads up to %d", file.Version, version)
	case err != nil || file.Version != version:
		return nil, errors.New(`it is not a file of baselines, which has a "version" and an object of "baselines"`)
	}
	for name, figures := range file.Baselines {
		stored[name] = Figures{}
		for figure, value := range figures {
			if stored[name][figure], err = decodeFigure(value); err != nil {
				return nil, fmt.Errorf("%q of %q %w", figure, name, err)
			}
		}
	}
	return stored, nil
}
