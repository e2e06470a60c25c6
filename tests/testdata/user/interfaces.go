//go:build ignore

// Interfaces, and goroutines that print their own ids.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
)

type job struct{ failure error }

type late struct{ n int }

func (late) Error() string { return "late" }

var served = 7

//go:noinline
func take(v any, err error, j *job) (int, error) { served++; return served, err }

//go:noinline
func work() {
	trace := make([]byte, 64)
	fmt.Println(strings.Fields(string(trace[:runtime.Stack(trace, false)]))[1])
}

var hidden any = late{1}

func main() {
	_, missing := os.Open("/nonexistent")
	_, _ = take(3, missing, &job{io.EOF})
	_, _ = take(nil, nil, &job{hidden.(error)}) // whose method table is made at run time
	_, _ = take("text", errors.Join(io.EOF), &job{})
	work()
	done := make(chan bool)
	go func() { work(); done <- true }()
	<-done
}
