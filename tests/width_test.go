package tests

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

// People read these scripts to learn bpfsh.
func TestShippedScriptsFitIn100Columns(t *testing.T) {
	for _, folder := range []string{"../examples", "../builtins", "../bench"} {
		scripts := 0
		err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".star" {
				return err
			}
			scripts++
			text, err := os.ReadFile(path)
			for i, line := range strings.Split(string(text), "\n") {
				if width := utf8.RuneCountInString(line); width > 100 {
					t.Errorf("%s:%d is %d columns wide", path, i+1, width)
				}
			}
			return err
		})
		if err != nil || scripts == 0 {
			t.Errorf("%s: %d scripts, error %v", folder, scripts, err)
		}
	}
}
