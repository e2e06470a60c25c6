package suite

import (
	"encoding/xml"
	"fmt"
	"time"
)

type junitTotals struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
	Time     string `xml:"time,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitTotals
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Skipped *junitProblem `xml:"skipped"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit formats results as the XML that CI systems read, a testsuite for each file.
func JUnit(results []Result) ([]byte, error) {
	report := junitReport{junitTotals: totals(results)}
	for len(results) > 0 {
		n := 1
		for n < len(results) && results[n].File == results[0].File {
			n++
		}
		report.Suites = append(report.Suites, newJUnitSuite(results[:n]))
		results = results[n:]
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}

func newJUnitSuite(results []Result) junitSuite {
	suite := junitSuite{Name: results[0].File, junitTotals: totals(results)}
	for _, result := range results {
		test := junitCase{Name: result.Name, Class: result.File, Time: seconds(result.Duration)}
		switch result.Outcome {
		case Fail:
			test.Failure = &junitProblem{result.Reason, result.Report}
		case Skip:
			test.Skipped = &junitProblem{Message: result.Reason}
		}
		suite.Cases = append(suite.Cases, test)
	}
	return suite
}

func totals(results []Result) junitTotals {
	var duration time.Duration
	for _, result := range results {
		duration += result.Duration
	}
	return junitTotals{Tests: len(results), Failures: Count(results, Fail), Skipped: Count(results, Skip), Time: seconds(duration)}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
