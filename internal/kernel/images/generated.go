package images

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/perfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// generator is an image that has made code at run time.
type generator struct {
	pid   int
	at    Time // when the image ran
	names *perfmap.Map
}

// isGenerated reports whether the memory is of a kind that JIT compilers use.
func (f *File) isGenerated() bool {
	return f.Path == anonymous || strings.HasPrefix(f.Path, "[anon") || strings.HasPrefix(f.Path, "/memfd:") || strings.HasPrefix(f.Path, "/dev/zero")
}

// generatorAt returns the perf map of an image, and looks for it if there is none yet.
func (h *History) generatorAt(pid int, at Time) *perfmap.Map {
	p := h.process(pid)
	life, _ := p.imageAt(at)
	for _, g := range p.generators {
		if life.from <= g.at && g.at < life.to {
			return g.names
		}
	}
	var started time.Time
	if life.from != 0 {
		started = life.from.Wall()
	}
	g := generator{pid: pid, at: at}
	if running, err := pidns.Find(pid); err == nil && life.to == never {
		g.names = perfmap.OfRunning(running.Dir, started)
	}
	for _, s := range p.snapshots {
		if started.IsZero() && s.to < life.to { // had it made code by then, its map would be held
			started = s.from.Wall()
		}
	}
	if g.names == nil && !started.IsZero() && life.to == never {
		g.names = perfmap.OfEnded(pid, started)
	}
	if g.names != nil {
		p.generators, h.generators = append(p.generators, g), append(h.generators, g)
	}
	return g.names
}

// PerfMap returns the names of the code that an image made at run time, or nil.
func (h *History) PerfMap(pid int, at Time) *perfmap.Map {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.generatorAt(pid, at)
}

// holdPerfMaps takes hold of the maps of processes that have just made code, while their
// namespaces last, and now and then lets go of those of images that have ended.
func (h *History) holdPerfMaps() {
	for pid, at := range h.generating {
		if names := h.generatorAt(pid, at); names != nil {
			names.Hold()
		}
	}
	clear(h.generating)
	if Now()-h.tidied < Time(5*time.Second) {
		return
	}
	h.tidied = Now()
	var running []generator
	for _, g := range h.generators {
		if life, _ := h.process(g.pid).imageAt(g.at); life.to != never || unix.Kill(g.pid, 0) == unix.ESRCH {
			g.names.Finish()
		} else {
			running = append(running, g)
		}
	}
	h.generators = running
}

func (h *History) closePerfMaps() {
	for _, g := range h.generators {
		g.names.Close()
		h.process(g.pid).generators = nil
	}
	h.generators = nil
}
