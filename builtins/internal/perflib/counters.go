package perflib

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

const countersExample = `child = spawn(["true"])
counters = perf.open("{task-clock,page-faults}", pid = child.pid)
child.wait()
`

var countersClass = api.NewClass[*counters](api.Doc{
	Signature: "perf.counters",
	Text:      "Several open counters. Indexing it by the name of an event gives that `perf.counter`.",
	Example:   countersExample + `print(counters["page-faults"].read())`,
})

func declareCounters() {
	countersClass.Method(api.Doc{Signature: "read()", Text: "`{event: reading}`.", Example: countersExample + "print(counters.read())"},
		func(c *counters, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			return c.read()
		})
	countersClass.Method(api.Doc{
		Signature: "derived()",
		Text: "What `perf.derive` makes of the counts since they were opened. `cpus_used` needs `pid` or `cgroup`, " +
			"because the clock of a whole CPU runs while it is idle.",
		Example: countersExample + "print(counters.derived())",
	}, (*counters).derived)
	countersClass.Method(api.Doc{Signature: "close()", Text: "Stops counting.", Example: countersExample + "counters.close()"},
		func(c *counters, call *api.Call) (_ starlark.Value, err error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			for _, member := range c.members {
				err = errors.Join(err, call.Release(member.group.ownedGroup))
			}
			return nil, err
		})
}

type counters struct {
	api.Object
	members        []*Counter
	opened         time.Time
	countsIdleTime bool
}

func (c *counters) read() (*starlark.Dict, error) {
	readings := starlark.NewDict(len(c.members))
	for _, member := range c.members {
		reading, err := member.read()
		if err == nil {
			err = readings.SetKey(member.name(), reading)
		}
		if err != nil {
			return nil, err
		}
	}
	return readings, nil
}

func (c *counters) derived(call *api.Call) (starlark.Value, error) {
	if err := call.Unpack(); err != nil {
		return nil, err
	}
	readings, err := c.read()
	if err != nil {
		return nil, err
	}
	if c.countsIdleTime {
		return derive(readings, 0)
	}
	return derive(readings, float64(time.Since(c.opened)))
}

// Get implements starlark.Mapping.
func (c *counters) Get(key starlark.Value) (starlark.Value, bool, error) {
	name, isName := key.(starlark.String)
	for _, member := range c.members {
		if isName && member.name() == name {
			return member, true, nil
		}
	}
	return nil, false, nil
}

func (c *counters) String() string {
	var names []string
	for _, member := range c.members {
		names = append(names, string(member.name()))
	}
	return fmt.Sprintf("<perf counters of %s>", strings.Join(names, ", "))
}
