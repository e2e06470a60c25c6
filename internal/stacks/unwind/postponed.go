package unwind

import (
	"errors"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
)

// finish walks a postponed stack, unless that has been done, and frees its memory.
func (u *Unwinder) finish(ticket uint64) error {
	if !u.Walking() {
		return nil
	}
	from, waiting, err := u.maps.postponed.get(ticket)
	if !waiting {
		return err
	}
	id, reason, err := u.walkSaved(ticket, from)
	if reason != 0 {
		u.losses[reason]++
	}
	err = errors.Join(err, u.settle(ticket, id), u.tables.giveUp(from.Missing))
	for number := from.FirstBlock; number <= from.LastBlock; number++ {
		err = errors.Join(err, u.maps.savedBlocks.remove(blockKey{ticket, number}))
	}
	for number := uint64(0); number*blockSize/8 < uint64(from.Python.Words); number++ {
		err = errors.Join(err, u.maps.savedBlocks.remove(blockKey{ticket, number}))
	}
	return errors.Join(err, u.maps.savedBlocks.remove(blockKey{ticket, uretprobesBlock}), u.maps.postponed.remove(ticket))
}

// walkSaved runs the walk until it asks for no more mappings. The process may
// have ended, so they come from the history.
func (u *Unwinder) walkSaved(ticket uint64, from start) (id uint64, _ Reason, err error) {
	image := u.history.Image(int(from.PID), images.Time(from.Time)).Then()
	r := request{Ticket: ticket}
	for range mostSavedMappings {
		if err = u.run(&u.resume, &r); err != nil {
			break
		}
		if r.Stack != 0 {
			return r.Stack, Reason(r.Reason), nil
		}
		m, ok := image.Find(r.Address, 0)
		if !ok {
			r.NoCode = r.Address
			continue
		}
		m.Seen = images.Time(from.Time) // the probe saw the file as it was then, whatever came before
		mapped := code{Start: m.Start, End: m.End, Base: m.Start - m.Offset}
		if mapped.Table, err = u.tableOf(int(from.PID), m); err != nil {
			break
		}
		if err = u.maps.savedMappings.put(r.Mappings, mapped); err != nil {
			break
		}
		r.Mappings++
	}
	return uint64(tableLate), tableLate, err
}

// finishAll is for when no probe runs any more, or the stacks so far must all be known.
func (u *Unwinder) finishAll() error {
	if !u.Walking() {
		return nil
	}
	var tickets []uint64
	err := u.maps.postponed.each(func(ticket uint64, from start) {
		if from.IsSaved {
			tickets = append(tickets, ticket)
		}
	})
	for _, ticket := range tickets {
		err = errors.Join(err, u.finish(ticket))
	}
	return err
}

// HasTickets reports whether some maps may know a stack by a ticket too.
func (u *Unwinder) HasTickets(stack *Stack) bool {
	u.locked(u.finishAll)
	u.Store.mutex.Lock()
	defer u.Store.mutex.Unlock()
	return stack != nil && u.known[stack.ID] != nil && u.known[stack.ID].postponed
}
