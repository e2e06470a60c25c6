package bench

import (
	"regexp"
	"slices"
	"sync"

	"github.com/bpfsh/bpfsh/internal/script"
)

// repeatedWarnings gathers what a variant says in every round, to say it once.
type repeatedWarnings struct {
	mutex sync.Mutex
	kinds []repeatedWarning
}

type repeatedWarning struct {
	shape, first string
	times        int
}

// countInWarning matches what differs between rounds, but not a line number.
var countInWarning = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` \d+\b`) })

func (r *repeatedWarnings) add(warning string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	shape := countInWarning().ReplaceAllString(warning, " N")
	if i := slices.IndexFunc(r.kinds, func(w repeatedWarning) bool { return w.shape == shape }); i >= 0 {
		r.kinds[i].times++
		return
	}
	r.kinds = append(r.kinds, repeatedWarning{shape, warning, 1})
}

func (r *repeatedWarnings) report(state *script.State, variant string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, w := range r.kinds {
		if w.times == 1 {
			state.Warnf("the variant %q: %s", variant, w.first)
		} else {
			state.Warnf("the variant %q, %d times; the first: %s", variant, w.times, w.first)
		}
	}
}
