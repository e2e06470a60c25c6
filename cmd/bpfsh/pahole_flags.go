package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// paholeMinor is of the newest pahole, 1.31, whose features are all here. A kernel's build picks its flags by it.
const paholeMinor = 31

// statusUnknownFlag is pahole's.
const statusUnknownFlag = 64

// The features of --btf_features. "default" means the first list.
var (
	defaultFeatures = []string{"encode_force", "var", "float", "decl_tag", "type_tag", "enum64", "optimized_func", "consistent_func", "decl_tag_kfuncs"}
	allFeatures     = append(slices.Clip(defaultFeatures), "reproducible_build", "distilled_base", "global_var", "attributes", "layout")
)

// featureFlags are older than --btf_features. Each turns one feature on or off.
var featureFlags = []struct {
	name, feature string
	on            bool
}{
	{"btf_attributes", "attributes", true},
	{"btf_encode_force", "encode_force", true},
	{"btf_gen_floats", "float", true},
	{"btf_gen_optimized", "optimized_func", true},
	{"encode_btf_global_vars", "global_var", true},
	{"reproducible_build", "reproducible_build", true},
	{"skip_encoding_btf_decl_tag", "decl_tag", false},
	{"skip_encoding_btf_enum64", "enum64", false},
	{"skip_encoding_btf_inconsistent_proto", "consistent_func", true},
	{"skip_encoding_btf_type_tag", "type_tag", false},
	{"skip_encoding_btf_vars", "var", false},
}

// languageNames are in the order of DWARF's codes, from 1.
const languageNames = "c89 c ada83 c++ cobol74 cobol85 fortran77 fortran90 pascal83 modula2 java c99 ada95 fortran95 pli objc objc++ upc d " +
	"python opencl go modula3 haskell c++03 c++11 ocaml rust c11 swift julia dylan c++14 fortran03 fortran08 renderscript bliss"

// paholeArguments makes a call through a link whose name ends in "pahole" a call of that
// subcommand, and spells -j4 so that a bare -j need not take the next argument.
func paholeArguments(root *cobra.Command) []string {
	args := slices.Clone(os.Args[1:])
	if calledAsPahole() {
		args = slices.Insert(args, 0, "pahole")
	}
	if !slices.Contains(args, "pahole") {
		return args
	}
	if cmd, _, _ := root.Find(args); cmd.Name() == "pahole" {
		attached := regexp.MustCompile(`^(-[JVq]*j)([^=].*)$`)
		for i := range args {
			args[i] = attached.ReplaceAllString(args[i], "$1=$2")
		}
	}
	return args
}

func calledAsPahole() bool { return strings.HasSuffix(filepath.Base(os.Args[0]), "pahole") }

// featureSet follows the flags in their order, as pahole does.
type featureSet struct {
	on     map[string]bool
	listed bool  // the first list turns everything else off
	err    error // from a strict list
}

func (s *featureSet) addList(list string, strict bool) {
	if !s.listed {
		s.on, s.listed = map[string]bool{}, true
	}
	if more, found := strings.CutPrefix(list, "+"); found {
		list = "default," + more
	}
	for _, name := range strings.FieldsFunc(list, func(c rune) bool { return c == ',' }) {
		switch {
		case name == "default":
			s.addList(strings.Join(defaultFeatures, ","), false)
		case strict && !slices.Contains(allFeatures, name):
			s.err = fmt.Errorf("the feature %q is not supported; these are: %s", name, strings.Join(allFeatures, ","))
		default:
			s.on[name] = true
		}
	}
}

func (j *paholeJob) addFlags(cmd *cobra.Command) {
	j.features.on = map[string]bool{"var": true, "decl_tag": true, "type_tag": true, "enum64": true}
	flags := cmd.Flags()
	flags.BoolVarP(&j.inFile, "btf_encode", "J", false, "write the .BTF section of ELF")
	flags.StringVar(&j.detached, "btf_encode_detached", "", "write raw BTF to `FILE` instead")
	flags.StringVar(&j.base, "btf_base", "", "write split BTF that extends the BTF of this `FILE`")
	flags.UintVarP(&j.jobs, "jobs", "j", 0, "use `N` workers, as in -j4; a bare -j is one for each CPU")
	flags.Lookup("jobs").NoOptDefVal = "0"
	flags.Func("btf_features", "turn on this `LIST` of features, and ignore unknown ones; +LIST adds to the default", func(list string) error {
		j.features.addList(list, false)
		return nil
	})
	flags.Func("btf_features_strict", "likewise, but refuse a `LIST` with an unknown one", func(list string) error {
		j.features.addList(list, true)
		return nil
	})
	flags.BoolFunc("btf_gen_all", "turn on the default features", func(string) error {
		j.features.addList("default", false)
		return nil
	})
	for _, f := range featureFlags {
		usage := fmt.Sprintf("turn %s %s", map[bool]string{true: "on", false: "off"}[f.on], f.feature)
		flags.BoolFunc(f.name, usage, func(string) error {
			j.features.on[f.feature] = f.on
			return nil
		})
	}
	flags.StringSliceVar(&j.onlyLanguages, "lang", nil, "read only the units in these `LANGUAGES`")
	flags.StringSliceVar(&j.skipLanguages, "lang_exclude", nil, "pass over the units in these `LANGUAGES`, such as rust")
	flags.BoolVarP(&j.verbose, "verbose", "V", false, "count what is left out")
	flags.BoolP("quiet", "q", false, "do not, which is the default")
	for _, query := range [][3]string{
		{"version", "print the version of pahole that this stands in for", fmt.Sprint("v1.", paholeMinor)},
		{"numeric_version", "print it as a number", fmt.Sprint(100 + paholeMinor)},
		{"supported_btf_features", "list the features", strings.Join(allFeatures, ",")},
	} {
		flags.BoolFunc(query[0], query[1], func(string) error {
			j.answer = query[2]
			return nil
		})
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		cmd.PrintErrf("bpfsh: %s\nRun '%s --help' for usage.\n", render.EscapeLines(err.Error()), cmd.CommandPath())
		return fault.Exit(statusUnknownFlag)
	})
}

func (j *paholeJob) conversionFeatures() (dwarf.Features, error) {
	on := j.features.on
	features := dwarf.Features{
		NoFloats: !on["float"], NoEnum64: !on["enum64"], NoDeclTags: !on["decl_tag"], NoTypeTags: !on["type_tag"],
		NoKfuncTags: !on["decl_tag_kfuncs"] || !on["decl_tag"], NoVariables: !on["var"], GlobalVariables: on["global_var"],
		Clones: on["optimized_func"], ConsistentFunctions: on["consistent_func"], ArenaAttributes: on["attributes"],
	}
	only, err := languageCodes(j.onlyLanguages)
	if err != nil {
		return features, err
	}
	skipped, err := languageCodes(j.skipLanguages)
	if err != nil {
		return features, err
	}
	features.SkipLanguage = func(code uint64) bool {
		return slices.Contains(skipped, code) || only != nil && !slices.Contains(only, code)
	}
	return features, j.features.err
}

func languageCodes(names []string) (codes []uint64, err error) {
	const assembly = 0x8001
	for _, name := range names {
		if i := slices.Index(strings.Fields(languageNames), strings.ToLower(name)); i >= 0 {
			codes = append(codes, uint64(i+1))
		} else if strings.EqualFold(name, "asm") {
			codes = append(codes, assembly)
		} else {
			return nil, fmt.Errorf("the language %q is unknown; these are known: asm %s", name, languageNames)
		}
	}
	return codes, nil
}
