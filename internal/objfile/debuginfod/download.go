package debuginfod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"
)

// limits are elfutils' settings. Zero means none.
type limits struct {
	stall, total time.Duration
	size         int64
}

// stride is how much must arrive within the time for a stall.
const stride = 100 << 10

func readLimits() (limits, error) {
	stall, badStall := setting("DEBUGINFOD_TIMEOUT", "90")
	total, badTotal := setting("DEBUGINFOD_MAXTIME", "0")
	size, badSize := setting("DEBUGINFOD_MAXSIZE", "0")
	seconds := func(n int64) time.Duration { return time.Duration(min(n, 1<<31)) * time.Second }
	return limits{seconds(stall), seconds(total), size}, cmp.Or(badStall, badTotal, badSize)
}

func setting(name, usual string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(os.Getenv(name), usual), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, not a whole number", name, os.Getenv(name))
	}
	return max(n, 0), nil
}

// unanswered marks a failure that the next request would meet as well.
type unanswered struct{ error }

func download(ctx context.Context, address string, to io.Writer, l limits, p *progress) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	after := func(limit time.Duration, format string) *time.Timer {
		return time.AfterFunc(limit, func() {
			if limit > 0 {
				cancel(fmt.Errorf(format, limit))
			}
		})
	}
	stalled := after(l.stall, "it sent next to nothing in %v (DEBUGINFOD_TIMEOUT)")
	defer stalled.Stop()
	defer after(l.total, "it took over %v (DEBUGINFOD_MAXTIME)").Stop()
	failed := func(err error) error {
		if wrapper, ok := errors.AsType[*url.Error](err); ok { // which repeats the address
			err = wrapper.Err
		}
		return unanswered{cmp.Or(context.Cause(ctx), err)}
	}

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return failed(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return failed(err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return errNotFound
	default:
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	for done := int64(0); ; stalled.Reset(l.stall) {
		n, err := io.CopyN(to, response.Body, stride)
		done += n
		p.update(done, response.ContentLength)
		switch {
		case l.size > 0 && max(done, response.ContentLength) > l.size:
			return fmt.Errorf("the file has over %d bytes (DEBUGINFOD_MAXSIZE)", l.size)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return failed(err)
		}
	}
}
