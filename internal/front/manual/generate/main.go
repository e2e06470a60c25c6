// Generate writes the reference to the file that its argument names.
package main

import (
	"log"
	"os"

	_ "github.com/bpfsh/bpfsh/builtins" // declares what the reference describes
	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/front/manual"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FILE")
	}
	if err := atomicfile.Write(os.Args[1], []byte(manual.Reference())); err != nil {
		log.Fatal(err)
	}
}
