package attach

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/hook"
)

func TestEveryKindHasAProvider(t *testing.T) {
	providers := New(nil).providers
	for _, kind := range hook.Kinds() {
		if providers[kind] == nil {
			t.Errorf("%s has no provider in newProviders", kind)
		}
		delete(providers, kind)
	}
	for kind := range providers {
		t.Errorf("%s has a provider, and is not in hook.Kinds", kind)
	}
}

func TestUserKindsShareMultiLinks(t *testing.T) {
	want := shared().HasMulti(hook.Uprobe)
	for _, kind := range []hook.Kind{hook.Uretprobe, hook.USDT} {
		if got := shared().HasMulti(kind); got != want {
			t.Errorf("HasMulti is %v for %s, and %v for uprobe", got, kind, want)
		}
	}
}
