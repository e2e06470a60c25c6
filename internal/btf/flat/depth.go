package flat

import "fmt"

// maxDepth keeps cilium/ebpf, which reads types by recursion, well within Go's
// limit on the stack.
const maxDepth = 100_000

// checkDepth refuses a table that is too deep to read as a graph. A base is
// checked by itself, so the two together are at most twice as deep.
func (t *Table) checkDepth() error {
	if t.Len() > maxDepth && t.depth() > maxDepth {
		return fmt.Errorf("over %d types refer to one another in one chain, which is too deep to read", maxDepth)
	}
	return nil
}

// depth bounds how deep a recursive reader can go among the table's own types,
// wherever it starts: it is the longest chain of references, where a cycle
// counts as all of its types.
func (t *Table) depth() int {
	// Tarjan's search for strongly connected components, on a stack of its own.
	type node struct {
		order, low int32 // from 1
		next       int32 // the next reference to follow
		below      int32 // the longest chain beyond its component
		depth      int32 // 0 until its component is closed
	}
	nodes, first := make([]node, t.Len()), t.firstID()
	var path, open []uint32
	var count, deepest int32
	visit := func(i uint32) {
		count++
		nodes[i].order, nodes[i].low = count, count
		path, open = append(path, i), append(open, i)
	}
	for root := range nodes {
		if nodes[root].order == 0 {
			visit(uint32(root))
		}
		for len(path) > 0 {
			i := path[len(path)-1]
			n, rec := &nodes[i], t.types.At(i)
			at, to, step := rec.Refs()
			if at += int(n.next) * step; at < to {
				if rec[at] < first {
					n.next++
					continue
				}
				switch child := &nodes[rec[at]-first]; {
				case child.order == 0:
					visit(rec[at] - first) // and come back to this reference
				case child.depth == 0:
					n.low, n.next = min(n.low, child.low), n.next+1
				default:
					n.below, n.next = max(n.below, child.depth), n.next+1
				}
				continue
			}
			if path = path[:len(path)-1]; n.low != n.order {
				continue
			}
			start, below := len(open)-1, n.below
			for ; open[start] != i; start-- {
				below = max(below, nodes[open[start]].below)
			}
			for _, member := range open[start:] {
				nodes[member].depth = below + int32(len(open)-start)
			}
			open, deepest = open[:start], max(deepest, n.depth)
		}
	}
	return int(deepest)
}
