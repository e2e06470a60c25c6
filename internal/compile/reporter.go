package compile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/source"
)

// reporter knows the place in the source that is being typed, and refuses the probe there.
type reporter struct {
	elsewhere Elsewhere // as in the environment
	locate    func(syntax.Position) source.Location
	locations map[syntax.Position]*source.Location
	at        *source.Location
	calls     []callSite // the inlined calls that lead here, outermost first
	work      int
}

type callSite struct {
	callee string
	at     *source.Location
}

// moveTo makes pos the place that steps and errors belong to.
func (r *reporter) moveTo(pos syntax.Position) {
	if r.locations[pos] == nil {
		at := r.locate(pos)
		r.locations[pos] = &at
	}
	r.at = r.locations[pos]
}

// refusal is how a typing error travels up to Compile.
type refusal struct{ error }

// refuse ends compilation with an error at the present position. It returns
// nothing, but has a result so that it can end a function.
func (r *reporter) refuse(format string, args ...any) value {
	const mostCallers = 4
	var callers strings.Builder
	for _, call := range slices.Backward(r.calls[max(len(r.calls)-mostCallers, 0):]) {
		fmt.Fprintf(&callers, "\nin %s, called at %s", call.callee, call.at)
	}
	panic(refusal{&source.Error{At: *r.at, Err: fmt.Errorf("%w%s", fmt.Errorf(format, args...), callers.String())}})
}

func (r *reporter) check(err error) {
	if err != nil {
		r.refuse("%w", err)
	}
}

// attempt returns the refusal that ends try, if one does.
func (r *reporter) attempt(try func()) (err error) {
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case refusal:
			err = problem.error
		default:
			panic(problem)
		}
	}()
	try()
	return nil
}

// missing marks the refusal of an attribute that does not exist, for hasattr.
type missing struct{ error }

func (m missing) Unwrap() error { return m.error }

// LacksName reports whether a probe was refused for reading a parameter or a member that is not there.
func LacksName(err error) bool { return errors.As(err, new(missing)) }

func (r *reporter) noAttribute(owner, name string, known ...string) value {
	return r.refuseMissing("%s has no .%s in a probe%s", owner, name, fault.Suggest(name, known))
}

func (r *reporter) refuseMissing(format string, args ...any) value {
	panic(refusal{missing{r.attempt(func() { r.refuse(format, args...) })}})
}

// maxWork bounds the expressions typed for one probe, so that runaway inlining
// or unrolling is refused in a moment.
const maxWork = 200_000

// spend counts work against maxWork.
func (r *reporter) spend(work int) {
	r.work += work
	if r.work > maxWork {
		r.refuse("this probe is too large once its calls are inlined and its loops over constants unrolled; keep big tables in a map")
	}
}

func (r *reporter) sizeof(typ btf.Type) int {
	size, err := foreign.Sizeof(typ)
	r.check(err)
	return size
}
