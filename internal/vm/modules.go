package vm

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A module is an unpacked kernel module.
type module struct {
	Name  string
	Image []byte
}

// A moduleTree finds a kernel's modules. It reads the modules themselves,
// since an unpacked package has none of depmod's tables.
type moduleTree struct {
	dir   string // empty if the kernel has none
	paths map[string]string
	cache cache
}

func findModules(im *image) *moduleTree {
	tree := &moduleTree{paths: map[string]string{}, cache: im.cache}
	beside := filepath.Dir(im.path)
	for _, dir := range []string{
		filepath.Join(beside, "../lib/modules", im.release),
		filepath.Join(beside, "../usr/lib/modules", im.release),
		filepath.Join(beside, "lib/modules", im.release),
		beside,                            // /usr/lib/modules/RELEASE/vmlinuz, or a build's vmlinux
		filepath.Join(beside, "../../.."), // a build's arch/*/boot
		filepath.Join("/lib/modules", im.release),
	} {
		if _, err := os.Stat(filepath.Join(dir, "modules.order")); err == nil {
			tree.dir = dir
			break
		}
	}
	if tree.dir == "" {
		return tree
	}
	moduleFile := regexp.MustCompile(`^(.+)\.ko(\.xz|\.zst|\.gz)?$`)
	_ = filepath.WalkDir(tree.dir+"/", func(path string, _ fs.DirEntry, _ error) error {
		if match := moduleFile.FindStringSubmatch(filepath.Base(path)); match != nil {
			tree.paths[moduleName(match[1])] = path
		}
		return nil
	})
	return tree
}

func moduleName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// withDependencies returns the named modules in an order that loads. A name
// that has no file is taken to be built in.
func (t *moduleTree) withDependencies(names ...string) ([]module, error) {
	var ordered []module
	seen := map[string]bool{}
	var visit func(names []string) error
	visit = func(names []string) error {
		for _, name := range names {
			if name = moduleName(name); seen[name] || t.paths[name] == "" {
				continue
			}
			seen[name] = true
			image, err := t.cachedImage(name)
			if err != nil {
				return fmt.Errorf("module %s: %w", t.paths[name], err)
			}
			for _, depends := range moduleInfo(image, "depends") {
				if err := visit(strings.Split(depends, ",")); err != nil {
					return err
				}
			}
			ordered = append(ordered, module{name, image})
		}
		return nil
	}
	err := visit(names)
	return ordered, err
}

// request returns what to load for a module's name or one of its aliases.
func (t *moduleTree) request(name string) ([]module, error) {
	if t.paths[moduleName(name)] != "" {
		return t.withDependencies(name)
	}
	if t.isBuiltIn(name) {
		return nil, nil
	}
	var names []string
	for line := range strings.Lines(t.aliases()) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "alias" {
			if ok, _ := path.Match(moduleName(fields[1]), moduleName(name)); ok {
				names = append(names, fields[2])
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("this kernel has no module %s", name)
	}
	return t.withDependencies(names...)
}

func (t *moduleTree) isBuiltIn(name string) bool {
	list, _ := os.ReadFile(filepath.Join(t.dir, "modules.builtin"))
	return strings.Contains(moduleName(string(list)), "/"+moduleName(name)+".ko\n")
}

// aliases returns modules.alias, or the same made by reading every module.
func (t *moduleTree) aliases() string {
	if t.dir == "" {
		return ""
	}
	if table, err := os.ReadFile(filepath.Join(t.dir, "modules.alias")); err == nil {
		return string(table)
	}
	table, _ := t.cache.bytes("modules.alias", func() (table []byte, _ error) {
		for _, name := range slices.Sorted(maps.Keys(t.paths)) {
			image, _ := t.image(name) // a damaged module is reported when it is asked for
			for _, alias := range moduleInfo(image, "alias") {
				table = fmt.Appendln(table, "alias", alias, name)
			}
		}
		return table, nil
	})
	return string(table)
}

func (t *moduleTree) image(name string) ([]byte, error) {
	data, err := os.ReadFile(t.paths[name])
	if err != nil {
		return nil, err
	}
	return decompress(data)
}

func (t *moduleTree) cachedImage(name string) ([]byte, error) {
	info, err := os.Stat(t.paths[name])
	if err != nil || strings.HasSuffix(t.paths[name], ".ko") {
		return t.image(name)
	}
	return t.cache.bytes(fingerprint(t.paths[name], info), func() ([]byte, error) { return t.image(name) })
}

// moduleInfo returns the values that modinfo prints for key.
func moduleInfo(image []byte, key string) (values []string) {
	file, err := objfile.Parse(image)
	if err != nil {
		return nil
	}
	info, _ := file.Contents(".modinfo")
	for entry := range strings.SplitSeq(string(info), "\x00") {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			values = append(values, value)
		}
	}
	return values
}
