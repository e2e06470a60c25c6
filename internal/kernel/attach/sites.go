package attach

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/signature"
)

// A userSite is one of the places that a uprobe or a uretprobe stands for.
type userSite struct {
	// function is set for the start of one, and inside for an inlined call or a line.
	function elfsym.Function
	inside   *signature.Site
	// isClone marks a copy of the function whose parameters the compiler has changed.
	isClone bool
}

// addressBits is how much of a hook's Site is an address. The rest tells apart the sites at one address.
const (
	addressBits = 48
	addressMask = 1<<addressBits - 1
)

func (s userSite) id() uint64 {
	if s.inside == nil {
		return s.function.Address
	}
	return s.inside.Address | uint64(s.inside.Rank+1)<<addressBits
}

// fit says whether a probe on h can run at the site.
func (s userSite) fit(h hook.Hook) hook.Fit {
	switch {
	case s.inside != nil && (s.inside.Unsure || h.Kind.IsReturn()):
		return hook.OnlyCounted
	case s.inside != nil || s.isClone || h.Source != "":
		return hook.IfReadable
	}
	return hook.Required
}

// userSites are all the sites of a hook. Those at which a probe can run come first.
type userSites struct {
	list []userSite
	// doubt says why the code may also run without passing any of them.
	doubt string
}

// sitesOf returns the sites of h, or the one that it picks.
func (b *binaryFile) sitesOf(h hook.Hook) (all userSites, err error) {
	whole := h.Whole()
	whole.Scope = b.Path
	all, known := b.sites[whole]
	if !known {
		if h.Source != "" {
			all, err = b.findLine(h.Whole())
		} else {
			all, err = b.findFunction(h.Whole())
		}
		if err != nil {
			return userSites{}, err
		}
		slices.SortStableFunc(all.list, func(x, y userSite) int { return int(x.fit(h) - y.fit(h)) })
		if len(all.list) == 0 || all.list[0].fit(h) == hook.OnlyCounted {
			return userSites{}, noSureSite(h)
		}
		if b.sites == nil {
			b.sites = map[hook.Hook]userSites{}
		}
		b.sites[whole] = all
	}
	if i := slices.IndexFunc(all.list, func(s userSite) bool { return s.id() == h.Site }); i >= 0 {
		all.list = all.list[i : i+1]
	}
	return all, nil
}

func noSureSite(h hook.Hook) error {
	switch {
	case h.Source != "":
		return fmt.Errorf("%s is not traceable: no instruction runs just when the line does; try a line near it", h)
	case h.Kind.IsReturn():
		return fmt.Errorf("%s is not traceable: every call of it was inlined, and so has no return", h)
	}
	return fmt.Errorf("%s is not traceable: every call of it was inlined, and none has a sure beginning", h)
}

func (b *binaryFile) findFunction(h hook.Hook) (all userSites, err error) {
	functions, err := b.implementations(h)
	if err != nil {
		return all, err
	}
	for _, function := range functions {
		if !isOnlyInlined(function) {
			all.list = append(all.list, userSite{function: function, isClone: isChanged(function) && !isChanged(elfsym.Function{Name: h.Name})})
		}
	}
	if isAddress(h.Name) {
		return all, nil
	}
	debug, err := b.readDebug()
	if err != nil { // so nothing is known of copies
		return all, nil //nolint:nilerr
	}
	if err := b.checkNotFolded(h, functions); err != nil {
		return all, err
	}
	// A name such as f.part.0 means that piece of code, and not the function that it came from.
	if h.Offset != 0 || len(all.list) > 0 && !functions[0].Go && strings.Contains(functions[0].Name, ".") && functions[0].Spelled() == h.Name {
		return all, nil
	}
	copies, err := debug.Inlined(functions, b.readCode)
	if err != nil {
		all.doubt = fmt.Sprintf("its inlined calls cannot be found: %s: %v", b.Path, err)
	}
	b.addInside(&all, copies)
	return all, nil
}

func (b *binaryFile) checkNotFolded(h hook.Hook, functions []elfsym.Function) error {
	for _, function := range functions {
		if isOnlyInlined(function) {
			continue
		}
		others, _ := b.debug.FoldedWith(b.File, function) // the search for copies reports damage
		for _, name := range others {
			other := elfsym.Function{Name: name, Go: function.Go}
			if other.Spelled() != function.Spelled() {
				return errFolded(h, other, function.Address)
			}
		}
	}
	return nil
}

func errFolded(h hook.Hook, other elfsym.Function, address uint64) error {
	return fmt.Errorf("%s is not traceable: it was folded with %s, which has the same code, so a probe would see the calls of both; "+
		"for that, attach to its address, %#x", h, other.Spelled(), address)
}

func (b *binaryFile) findLine(h hook.Hook) (all userSites, err error) {
	debug, err := b.readDebug()
	if err != nil {
		return all, fmt.Errorf("%s: a line needs DWARF: %s: %w", h, b.Path, err)
	}
	line, _ := strconv.Atoi(h.Name)
	sites, err := debug.Line(h.Source, line, b.readCode)
	if err != nil {
		return all, fmt.Errorf("%s: %s: %w", h, b.Path, err)
	}
	b.addInside(&all, sites)
	return all, nil
}

func (b *binaryFile) addInside(all *userSites, sites signature.Sites) {
	for _, s := range sites.List {
		if !s.IsEntry {
			all.list = append(all.list, userSite{inside: &s})
		} else if functions := b.At(s.Address); len(functions) > 0 {
			all.list = append(all.list, userSite{function: functions[0]})
		}
	}
	if len(sites.Doubts) > 0 {
		where := sites.Doubts[0]
		if more := len(sites.Doubts) - 1; more > 0 {
			where += fmt.Sprintf(" and %d more functions", more)
		}
		all.doubt = "DWARF does not show each time that its optimised code begins in " + where
	}
}

// contextOf describes what a probe reads at the first site of h.
func (b *binaryFile) contextOf(running func() context.Context, h hook.Hook) (hook.Context, error) {
	sites, err := b.sitesOf(h)
	if err != nil {
		return hook.Context{}, err
	}
	s, code := sites.list[0], hook.CCode
	if s.function.IsGoAssembly() {
		code = hook.GoAssembly
	} else if s.function.Go || s.inside != nil && s.inside.InGo() {
		code = hook.GoCode
	}
	raw := hook.UprobeContext(b.Arch(), h, code)
	b.addImplicit(&raw, h, s.id()&addressMask)
	if raw.Fit, raw.Inside = s.fit(h), s.inside != nil; len(sites.list) > 1 {
		raw.Remark = fmt.Sprintf("as at the first of its %d sites", len(sites.list))
	}
	for i, argument := range raw.Raw {
		if s.isClone && argument.Unavailable == "" {
			raw.Raw[i].Unavailable = "the compiler has changed the parameters of its copy " + s.function.Spelled() + "; read them by name"
		} else if raw.Inside && len(argument.Place.Through) > 0 {
			raw.Raw[i].Unavailable = "the stack has moved inside the function"
		}
	}
	if raw.Inside && h.Source == "" && raw.Fit != hook.OnlyCounted {
		debug, err := b.readDebug()
		if err == nil {
			err = debug.PlaceRaw(raw.Raw, *s.inside)
		}
		if err != nil {
			return hook.Context{}, fmt.Errorf("%s: %s: %w", h, b.Path, err)
		}
	}
	described := raw
	described.Typed = sync.OnceValue(func() hook.Context { return b.typed(running(), raw, h, s) })
	return described, nil
}
