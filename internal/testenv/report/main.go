// Report gives the verdict of `make test`. It reads files of go test -json, and
// fails if a test failed or skipped without leave. Run it at the top of the checkout.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

const skipsFile = "tests/testdata/skips.txt"

func main() {
	log.SetFlags(0)
	allowed, err := readAllowedSkips(skipsFile)
	if err != nil {
		log.Fatal(err)
	}
	var results []result
	for _, path := range os.Args[1:] {
		more, err := readFile(path)
		if err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		results = append(results, more...)
	}
	problems := append(allowed.judge(results), allowed.neverRun(results)...)
	for _, problem := range problems {
		fmt.Println("FAIL", strings.TrimSpace(problem))
	}
	tests := slices.DeleteFunc(results, func(r result) bool { return r.name == "" })
	printSlowest(tests)
	printCounts(tests)
	if len(problems) > 0 {
		log.Fatalf("FAIL: %d problems, listed above", len(problems))
	}
	fmt.Println("PASS: every test ran on some kernel, or is listed in", skipsFile)
}

func readFile(path string) ([]result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readResults(file)
}

func printSlowest(tests []result) {
	slowest := slices.SortedFunc(slices.Values(tests), func(a, b result) int { return cmp.Compare(b.seconds, a.seconds) })
	fmt.Println("The slowest tests:")
	for _, r := range slowest[:min(len(slowest), 10)] {
		fmt.Printf("%6.0f s  %s: %s\n", r.seconds, r.file, r.name)
	}
}

func printCounts(tests []result) {
	for _, kernel := range append([]string{testenv.ThisKernel}, testenv.Kernels...) {
		count := map[string]int{}
		for _, r := range tests {
			if r.kernel == kernel {
				count[r.outcome]++
			}
		}
		fmt.Printf("%s: %d passed, %d failed, %d skipped\n", kernel, count[passed], count[failed], count[skipped])
	}
}
