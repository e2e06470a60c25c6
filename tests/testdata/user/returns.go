// Calls return while their stacks grow and their goroutines change threads.
package main

import (
	"errors"
	"sync"
	"time"
)

//go:noinline
func descend(n int) int {
	var room [256]int
	if n == 0 {
		time.Sleep(20 * time.Millisecond)
		return 1
	}
	room[n] = descend(n - 1)
	return room[n]
}

type pair struct{ X, Y int32 }

//go:noinline
func several(n int) (count int, text string, p pair, err error) {
	defer func() { count++ }()
	return n, "done", pair{1, -2}, errors.New("no")
}

//go:noinline
func onStack(skipped [3]int16) (bool, [2]int) { return true, [2]int{int(skipped[0]), 8} }

//go:noinline
func recovers(n int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	return panics(n)
}

//go:noinline
func panics(n int) int { return 10 / n }

//go:noinline
func empty() {}

type walker interface{ walk(int) int }

type inside struct{}

//go:noinline
func (*inside) walk(n int) int { return descend(n) + 4 }

// The method that outside is given for its embedded pointer ends in a tail call.
type outside struct {
	_ int
	*inside
}

var walkers = []walker{&outside{inside: &inside{}}, &inside{}}

func main() {
	var all sync.WaitGroup
	for i := range 4 {
		all.Go(func() { walkers[i%2].walk(49) })
	}
	all.Wait()
	_, _, _, _ = several(5)
	onStack([3]int16{7})
	recovers(0)
	recovers(5)
	empty()
}
