// A function that Go inlines, on a line whose own code is only in one branch.
// The tests name the lines of the loop by number.
package main

var sink, rounds = 0, 5

func pick(from []int, n int) int {
	if n >= len(from) {
		return -1
	}
	return from[n]
}

func main() {
	from := []int{7, 8, 9}
	for i := 0; i < rounds; i++ {
		picked := pick(from, i)
		sink += picked
	}
}
