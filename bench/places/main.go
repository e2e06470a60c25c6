// Command places counts the exported functions of a library whose uprobe gets an instruction that the kernel emulates.
package main

import (
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/flow"
)

func main() {
	symbols, err := elfsym.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	open := sync.OnceValues(func() (*flow.File, error) { return flow.Open(symbols) })
	raw := hook.UprobeContext(symbols.Arch(), hook.Hook{Kind: hook.Uprobe}, hook.CCode).Raw
	var uses [3]assemble.ContextUse
	uses[1].Words = assemble.WordAt(raw[0].Place.Offset)
	for _, argument := range raw {
		uses[2].Words |= assemble.WordAt(argument.Place.Offset)
	}
	var atFirst, total int
	var cheap [len(uses)]int
	seen := map[uint64]bool{}
	for _, function := range symbols.Functions {
		if !function.Global || function.Indirect || seen[function.Address] {
			continue
		}
		seen[function.Address], total = true, total+1
		entries, err := flow.EntriesOf(symbols, function, open)
		if err != nil {
			continue
		}
		if entries.IsCheap(function.Offset) {
			atFirst++
		}
		for i, use := range uses {
			if offset, err := entries.Choose(use, symbols.Arch()); err == nil && entries.IsCheap(offset) {
				cheap[i]++
			}
		}
	}
	fmt.Printf("\nof the %d functions that %s exports, probed on an emulated instruction\n", total, os.Args[1])
	share := func(what string, count int) { fmt.Printf("%-42s %3d%%\n", what, 100*count/total) }
	share("on the first instruction, as the peers do", atFirst)
	share("a count", cheap[0])
	share("reading the first argument", cheap[1])
	share("reading every argument and current.call", cheap[2])
}
