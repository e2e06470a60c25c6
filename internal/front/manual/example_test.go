package manual

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMarkdownExamples(t *testing.T) {
	page := strings.ReplaceAll(`# Title
<!-- test: guest -->
~~~python
a = 1
~~~
~~~sh
ls
~~~
- item
  <!-- test: continue, fails -->

  ~~~python
  if a:
      fail()
  ~~~
<!-- test: brief -->
~~~python
wait(); child.wait()
~~~
`, "~", "`")
	got, err := MarkdownExamples("p.md", page)
	if err != nil {
		t.Fatal(err)
	}
	want := []Example{
		{Name: "p.md#1", Place: "p.md:3", Code: "a = 1\n", GuestOnly: true},
		{Name: "p.md#2", Place: "p.md:12", Code: "a = 1\nif a:\n    fail()\n", GuestOnly: true, Fails: true},
		{Name: "p.md#3", Place: "p.md:17", Code: "wait(); child.wait()\n", brief: true},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Example{})); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
	if script := got[2].Script(); script != briefWaits+"brief_wait(); child.wait()\n" {
		t.Errorf("the brief script is\n%s", script)
	}
}

func TestBadMarksAreRefused(t *testing.T) {
	for page, want := range map[string]string{
		"<!-- test: skip -->\n```python\n```":     "bad test mark",
		"<!-- test: continue -->\n```python\n```": "bad test mark",
		"<!-- test: guest -->\ntext":              "just before",
		"```python\nx = 1":                        "not closed",
	} {
		if _, err := MarkdownExamples("p.md", page); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", page, err, want)
		}
	}
}
