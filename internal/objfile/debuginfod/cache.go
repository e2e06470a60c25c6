package debuginfod

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A cacheEntry is the place of one file in elfutils' cache. An empty file there
// records that no server had it.
type cacheEntry struct{ root, path string }

func cacheEntryOf(id string) (cacheEntry, error) {
	root, err := cacheRoot()
	return cacheEntry{root, filepath.Join(root, id, "debuginfo")}, err
}

func cacheRoot() (string, error) {
	if root := os.Getenv("DEBUGINFOD_CACHE_PATH"); root != "" {
		return root, nil
	}
	if home, err := os.UserHomeDir(); err == nil {
		old := filepath.Join(home, ".debuginfod_client_cache")
		if _, err := os.Stat(old); err == nil {
			return old, nil
		}
	}
	caches, err := os.UserCacheDir()
	return filepath.Join(caches, "debuginfod_client"), err
}

func (e cacheEntry) missedLately() bool {
	info, err := os.Stat(e.path)
	if err != nil || info.Size() > 0 {
		return false
	}
	setting, _ := os.ReadFile(filepath.Join(e.root, "cache_miss_s"))
	seconds, err := strconv.Atoi(strings.TrimSpace(string(setting)))
	if err != nil {
		seconds = 600
	}
	return time.Since(info.ModTime()) < time.Duration(seconds)*time.Second
}

// recordMiss may fail: the servers are then asked again.
func (e cacheEntry) recordMiss() {
	_ = e.fill(func(string) error { return nil }, func(*os.File) error { return nil })
}

// fill puts a file in the cache once it is whole and verified, so that no reader sees another.
func (e cacheEntry) fill(verify func(path string) error, write func(*os.File) error) error {
	folder := filepath.Dir(e.path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, "debuginfo.*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	if err := verify(file.Name()); err != nil {
		return errors.New("it sent a file that will not do: " + err.Error())
	}
	return os.Rename(file.Name(), e.path)
}
