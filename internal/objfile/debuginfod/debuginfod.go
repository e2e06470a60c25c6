// Package debuginfod fetches debug files from the servers that DEBUGINFOD_URLS names.
// It shares its cache and its settings with elfutils, and so with gdb and perf.
package debuginfod

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Request asks for one debug file.
type Request struct {
	BuildID string // in hex
	// For is the program's name, for the progress line.
	For string
	// Verify says why a file is not the one wanted. Such a file stays out of the cache.
	Verify func(path string) error
}

// ErrNotAsked means that no server is named, or that there is no build ID to ask for.
var ErrNotAsked = errors.New("no server was asked")

var errNotFound = errors.New("no server has it")

// Fetch returns the path of a debug file in the cache, and downloads it if it is not there.
// With a nil ctx, Ctrl-C ends the download.
func Fetch(ctx context.Context, r Request) (string, error) {
	servers := strings.Fields(os.Getenv("DEBUGINFOD_URLS"))
	if id, err := hex.DecodeString(r.BuildID); len(servers) == 0 || err != nil || len(id) == 0 {
		return "", ErrNotAsked
	}
	entry, err := cacheEntryOf(r.BuildID)
	if err != nil {
		return "", err
	}
	if entry.missedLately() {
		return "", errNotFound
	}
	if r.Verify(entry.path) == nil {
		return entry.path, nil
	}
	limits, err := readLimits()
	if err != nil {
		return "", err
	}
	if ctx == nil {
		var stop func()
		ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
	}
	var failures []string
	for _, server := range servers {
		err := ask(ctx, server, r, entry, limits)
		if err == nil {
			return entry.path, nil
		}
		if !errors.Is(err, errNotFound) {
			failures = append(failures, fmt.Sprintf("%s: %v", withoutPassword(server), err))
		}
	}
	if len(failures) > 0 {
		return "", errors.New(strings.Join(failures, "; "))
	}
	entry.recordMiss()
	return "", errNotFound
}

// rest is how long a server that gave no answer is left alone. A profile names
// hundreds of files, and each would wait for it again.
const rest = time.Minute

// resting holds an outage for each such server.
var resting sync.Map

type outage struct {
	error
	until time.Time
}

func ask(ctx context.Context, server string, r Request, entry cacheEntry, l limits) error {
	if last, ok := resting.Load(server); ok && time.Now().Before(last.(outage).until) {
		return last.(outage)
	}
	progress := newProgress(r.For)
	err := entry.fill(r.Verify, func(file *os.File) error {
		return download(ctx, strings.TrimRight(server, "/")+"/buildid/"+r.BuildID+"/debuginfo", file, l, progress)
	})
	progress.end(err)
	if errors.As(err, new(unanswered)) {
		resting.Store(server, outage{err, time.Now().Add(rest)})
	}
	return err
}

func withoutPassword(server string) string {
	if address, err := url.Parse(server); err == nil {
		return address.Redacted()
	}
	return "a server"
}
