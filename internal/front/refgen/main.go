// Generate writes the reference to the file that its argument names.
package main

import (
	"log"
	"os"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/script/manual"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FILE")
	}
	if err := atomicfile.Write(os.Args[1], []byte(manual.Reference(builtins.Globals()))); err != nil {
		log.Fatal(err)
	}
}
