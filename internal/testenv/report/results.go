package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

const module = "github.com/bpfsh/bpfsh/"

// The outcomes, as `go doc test2json` spells them.
const (
	passed  = "pass"
	failed  = "fail"
	skipped = "skip"
)

// A result is one test on one kernel. Without a name, it is a whole package's.
type result struct {
	kernel, file, name string // file is a package's folder, or a script suite
	outcome, output    string
	seconds            float64
}

func (r result) String() string {
	return fmt.Sprintf("%s: %s (%s)", r.file, cmp.Or(r.name, "the package"), r.kernel)
}

type event struct {
	Action, Package, Test, Output string
	Key, Value                    string
	Elapsed                       float64
}

// readResults reads the output of go test -json. A test that never ended has failed.
func readResults(stream io.Reader) ([]result, error) {
	type test struct{ pkg, name string }
	var all []result
	index := map[test]int{}
	for decoder := json.NewDecoder(stream); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if e.Package == "" { // the compiler's
			if e.Output != "" {
				fmt.Print(e.Output)
			}
			continue
		}
		id := test{e.Package, e.Test}
		if _, ok := index[id]; !ok {
			index[id] = len(all)
			all = append(all, result{kernel: testenv.ThisKernel, file: strings.TrimPrefix(e.Package, module), name: e.Test, outcome: failed})
		}
		all[index[id]].apply(e)
	}
	if len(all) == 0 {
		return nil, errors.New("no test ran")
	}
	return all, nil
}

func (r *result) apply(e event) {
	switch e.Action {
	case passed, failed, skipped:
		r.outcome, r.seconds = e.Action, e.Elapsed
		if e.Action == skipped && e.Test == "" { // it has no test files
			r.outcome = passed
		}
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") && !strings.HasPrefix(e.Output, "--- ") {
			r.output += e.Output
		}
	case "attr":
		if words := strings.Fields(e.Value); e.Key == testenv.RelayedAttribute && len(words) == 3 {
			r.kernel, r.file, r.name = words[0], words[1], words[2]
		}
	}
}
