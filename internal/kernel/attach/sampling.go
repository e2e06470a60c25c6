package attach

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
)

// sampling is one hook's perf events: one on each CPU that is online. The
// kernel ends a CPU's events when it goes offline, and never starts them again.
type sampling struct {
	site    site
	event   perfevent.Event
	program *ebpf.Program // a descriptor of its own

	mutex  sync.Mutex
	census cpus.Census
	onCPU  map[int]probe
	// withheldBefore is the count of the CPUs that went offline.
	withheldBefore uint64
	// failure says why a CPU that came online takes no samples.
	failure error
}

// sampleOnEachCPU has an event run program on the CPUs that are online, now or later.
func (l *Link) sampleOnEachCPU(s site, event perfevent.Event, program *ebpf.Program) error {
	own, err := program.Clone()
	if err != nil {
		return explain(err, s.Hook)
	}
	events := &sampling{site: s, event: event, program: own, onCPU: map[int]probe{}}
	p := l.hold(events)
	p.missed = events.missed
	switch listener, err := cpus.OnHotplug(events.afterHotplug); {
	case err == nil:
		p.handles = append(p.handles, listener)
	case errno.IsExhaustion(err):
		return explain(err, s.Hook)
	default: // a sandbox forbids netlink
		l.MissesLaterCPUs = true
	}
	return events.coverCPUs()
}

// coverCPUs opens an event on each online CPU that lacks a live one.
func (s *sampling) coverCPUs() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	census := cpus.TakeCensus(nil)
	for cpu, p := range s.onCPU {
		if census[cpu] != s.census[cpu] {
			withheld, _ := p.missed()
			s.withheldBefore += withheld
			_ = p.close()
			delete(s.onCPU, cpu)
		}
	}
	s.census = census
	online, err := cpus.Online()
	if err != nil {
		return err
	}
	for _, cpu := range online {
		if _, covered := s.onCPU[cpu]; covered || !s.event.Covers(cpu) {
			continue
		}
		// A CPU that is on its way in or out refuses.
		if err := s.open(cpu); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
	}
	return nil
}

func (s *sampling) afterHotplug() {
	if err := s.coverCPUs(); err != nil {
		s.failure = fmt.Errorf("a CPU that came online took no samples: %w", err)
	}
}

func (s *sampling) open(cpu int) error {
	sampler, err := s.event.OpenSampler(samplingOptions(s.site.Hook, cpu))
	if err != nil {
		return fmt.Errorf("%s: %w", s.site, err)
	}
	p := probe{missed: func() (uint64, error) { return sampler.Withheld(kernelTime()) }}
	p.handles = append(p.handles, sampler)
	if _, err = p.linkEvent(sampler.File, s.site, s.program); err == nil {
		err = perfevent.Enable(sampler.File)
	}
	if err != nil {
		_ = p.close()
		return err
	}
	s.onCPU[cpu] = p
	return nil
}

func (s *sampling) missed() (total uint64, failure error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, p := range s.onCPU {
		withheld, err := p.missed()
		total, failure = total+withheld, errors.Join(failure, err)
	}
	return s.withheldBefore + total, failure
}

// Close must come after the last afterHotplug.
func (s *sampling) Close() error {
	return errors.Join(s.failure, closeProbes(slices.Collect(maps.Values(s.onCPU))), s.program.Close())
}
