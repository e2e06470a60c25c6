package aggmap

import (
	"errors"

	"github.com/bpfsh/bpfsh/internal/aggregate"
)

// Checkpoint returns a function that takes back what probes settle from now on:
// the type of the keys, the use without a key, and a counter's sign.
func (a *Aggregation) Checkpoint() (restore func() error) {
	before := *a
	return func() (err error) {
		if a.closed {
			return nil
		}
		if before.keyed == nil {
			for _, half := range a.keyed {
				err = errors.Join(err, half.Close())
			}
		}
		if before.unkeyed == nil {
			err = errors.Join(err, a.unkeyed.Close())
		}
		if !before.signed && a.control != nil {
			a.controlWord(aggregate.SignedOffset).Store(0)
		}
		a.keyed, a.unkeyed, a.maxEntries = before.keyed, before.unkeyed, before.maxEntries
		a.signed, a.unsigned = before.signed, before.unsigned
		return err
	}
}
