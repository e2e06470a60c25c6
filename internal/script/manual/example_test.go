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
		{Name: "p.md#2", Place: "p.md:12", Code: "a = 1\nif a:\n    fail()\n", GuestOnly: true, Fails: true, continued: true},
		{Name: "p.md#3", Place: "p.md:17", Code: "wait(); child.wait()\n", brief: true},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Example{})); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
	if script := got[2].Script(); script != briefWaits+"brief_wait(); child.wait()\n" {
		t.Errorf("the brief script is\n%s", script)
	}
}

func TestExamplesKnowTheirOutput(t *testing.T) {
	const one = "~python\nprint(1)\n~\n"
	for _, c := range []struct {
		page, output string
		agrees       bool
	}{
		{one + "\n~text\n1\n~", "1\n", true},
		{one + "\n~text\n1\n~", "2\n", false},
		{one + "\n~text\n1\n~", "0\n1\n", false},
		{one + "Something else:\n~text\n1\n~", "2\n", true},
		{one + "~promql\n1\n~", "2\n", true},
		{"<!-- test: varies -->\n" + one + "~text\n1\n~", "2\n", true},
		{one + "<!-- test: continue -->\n" + one + "~text\n1\n~", "1\n1\n", true},
		{one + "<!-- test: continue -->\n" + one + "~text\n1\n~", "1\n11\n", false},
		{"~console\n$ echo 1\n1\n$ echo 2\n2\n~", "1\n2\n", true},
		{"~console\n$ echo 1\n1\n$ echo 2\n2\n~", "1\n", false},
	} {
		examples, err := MarkdownExamples("p.md", strings.ReplaceAll(c.page, "~", "```"))
		if err != nil {
			t.Fatal(err)
		}
		if got := examples[len(examples)-1].Prints(c.output); got != c.agrees {
			t.Errorf("Prints(%q) is %v for\n%s", c.output, got, c.page)
		}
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
