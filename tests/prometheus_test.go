package tests

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// exporterScript counts argv[1] samples of 8 under each of five awkward names.
const exporterScript = `
calls, sizes, spread, small = maps.counter(), maps.hist(), maps.stats(), maps.counter(max_entries = 1)
names = maps.array(value = btf.string(16), max_entries = 5)
for i, name in enumerate([b"plain", b"\xff", b"\xfe", b'"} 1\n\x1b[2J', b"\\xff"]):
    names[i] = name
def count(ctx):
    calls[names[ctx.arg0]] += 1
    sizes[names[ctx.arg0]].add(8)
    spread.add(ctx.arg0)
    small[ctx.arg0] += 1
feed = program(count, "rawtracepoint")
exporter = export.prometheus(
    {"calls_total": calls, "size_bytes": sizes, "spread": spread, "small_total": small},
    listen = "127.0.0.1:0", labels = {"calls_total": ["comm"], "size_bytes": ["comm"]})
for _ in range(int(argv[1])):
    calls.drain()
    sizes.drain()
    for i in range(5):
        feed.run(args = [i])
print("at", exporter.address)
wait()
`

func prometheusProgram(t *testing.T, name string) string {
	path := filepath.Join(testenv.Root(t), ".cache/packages/prometheus/usr/bin", name)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, name)
	}
	return path
}

// startServer joins a command's stderr to its stdout, and ends it with the test.
func startServer(t *testing.T, name string, args ...string) *dialogue {
	cmd := exec.Command(name, args...)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return newDialogue(t, cmd, input, output)
}

func startExporter(t *testing.T, rounds string) (d *dialogue, address string) {
	requireRoot(t)
	d = startServer(t, bpfsh, "-e", exporterScript, rounds)
	d.expect("at ")
	return d, d.expect("\n")
}

func fetch(t *testing.T, address string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: dialoguePatience}
	response, err := client.Get("http://" + address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	t.Parallel()
	promtool := prometheusProgram(t, "promtool")
	_, address := startExporter(t, "1")
	example := startServer(t, bpfsh, "../examples/node_metrics.star", "--listen", "127.0.0.1:0")
	example.expect("http://")
	for target, metric := range map[string]string{address + "/metrics": "size_bytes_bucket{", example.expect(">"): "context_switches_total{"} {
		_, page := fetch(t, target)
		check := exec.Command(promtool, "check", "metrics")
		check.Stdin = strings.NewReader(page)
		if report, err := check.CombinedOutput(); err != nil || !strings.Contains(page, metric) {
			t.Errorf("%v: %s\nin\n%s", err, report, page)
		}
	}
	if status, _ := fetch(t, address+"/other"); status != http.StatusNotFound {
		t.Errorf("another path gave status %d", status)
	}
}

func TestPrometheusSumsTwoProcesses(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	program, folder := prometheusProgram(t, "prometheus"), t.TempDir()
	first, three := startExporter(t, "3")
	_, four := startExporter(t, "4")
	config := fmt.Sprintf("scrape_configs: [{job_name: bpfsh, scrape_interval: 1s, static_configs: [{targets: [%q, %q]}]}]", three, four)
	if err := os.WriteFile(filepath.Join(folder, "config.yml"), []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	server := startServer(t, program, "--web.listen-address=127.0.0.1:0", "--config.file="+folder+"/config.yml", "--storage.tsdb.path="+folder+"/data")
	server.expect(`msg="Listening on" address=`)
	address := server.expect("\n")
	query := func(expression string) map[string]string {
		var reply struct {
			Data struct {
				Result []struct {
					Metric map[string]string
					Value  [2]any
				}
			}
		}
		_, body := fetch(t, address+"/api/v1/query?query="+url.QueryEscape(expression))
		_ = json.Unmarshal([]byte(body), &reply) // until it is ready, it answers in plain text
		byComm := map[string]string{}
		for _, series := range reply.Data.Result {
			byComm[series.Metric["comm"]] = fmt.Sprint(series.Value[1])
		}
		return byComm
	}
	for deadline := time.Now().Add(2 * dialoguePatience); query("sum(up)")[""] != "2"; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Prometheus did not scrape both")
		}
	}
	for expression, want := range map[string]map[string]string{
		`sum by (comm) (calls_total)`:                         {"plain": "7", `\xff`: "7", `\xfe`: "7", `"} 1\n\x1b[2J`: "7", `\\xff`: "7"},
		`sum(size_bytes_bucket{le="7"})`:                      {"": "0"},
		`sum(size_bytes_bucket{le="15"})`:                     {"": "35"},
		`sum(size_bytes_sum)`:                                 {"": "280"},
		`sum(spread_sum) / sum(spread_count)`:                 {"": "2"},
		`sum(bpfsh_lost_updates_total{metric="small_total"})`: {"": "28"},

		`histogram_quantile(1, sum by (le) (size_bytes_bucket))`: {"": "15"},
	} {
		if diff := cmp.Diff(want, query(expression)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", expression, diff)
		}
	}
	first.signal(syscall.SIGTERM)
	first.expectStatus(0)
}

func TestMetricsAreServedBetweenCells(t *testing.T) {
	const code = `print('at', export.prometheus({'idle_total': maps.counter()}, listen = '127.0.0.1:0').address, '.')`
	for name, session := range map[string]struct {
		args  []string
		input string
	}{"piped": {nil, code}, "json": {[]string{"--json"}, `{"id": 1, "code": "` + code + `"}`}} {
		t.Run(name, func(t *testing.T) {
			d := pipedDialogue(t, session.args...)
			d.send(session.input + "\n")
			d.expect("at ")
			if status, page := fetch(t, d.expect(" .")+"/metrics"); status != http.StatusOK || !strings.Contains(page, "# TYPE idle_total counter") {
				t.Errorf("status %d: %s", status, page)
			}
		})
	}
}

func TestNodeMetricsNeedTwoCapabilities(t *testing.T) {
	requireRoot(t)
	script, err := os.ReadFile("../examples/node_metrics.star") // the checkout may be closed to other users
	if err != nil {
		t.Fatal(err)
	}
	for name, user := range map[string]string{
		"unit": "--reuid 65534 --regid 65534 --clear-groups --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon",
		"pod":  "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args := strings.Fields(user + " --no-new-privs --bounding-set -all,+bpf,+perfmon")
			d := startServer(t, "setpriv", append(args, bpfsh, "-e", string(script), "--", "--listen", "127.0.0.1:0")...)
			d.expect("http://")
			if _, page := fetch(t, d.expect(">")); !strings.Contains(page, `context_switches_total{cause="yielded"}`) {
				t.Errorf("no switch was counted:\n%s", page)
			}
			d.signal(syscall.SIGTERM)
			d.expectStatus(0)
		})
	}
}
