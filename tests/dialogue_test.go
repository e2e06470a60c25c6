package tests

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// A dialogue is a running bpfsh whose answers are awaited one by one.
type dialogue struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output chan []byte
	unread []byte
}

// dialoguePatience only ends a test that has already failed. It is as long as a guest may take to boot.
const dialoguePatience = 3 * time.Minute

func newDialogue(t *testing.T, cmd *exec.Cmd, input io.WriteCloser, output io.ReadCloser) *dialogue {
	d := &dialogue{t: t, cmd: cmd, input: input, output: make(chan []byte, 1<<16)}
	go func() {
		defer close(d.output)
		for {
			buffer := make([]byte, 4096)
			n, err := output.Read(buffer)
			if err != nil {
				return
			}
			d.output <- buffer[:n]
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has ended already, unless the test failed
		_ = cmd.Wait()
		output.Close()
	})
	return d
}

// pipedDialogue starts bpfsh on pipes, with stderr joined to stdout.
func pipedDialogue(t *testing.T, args ...string) *dialogue {
	t.Parallel()
	cmd := exec.Command(bpfsh, args...)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return newDialogue(t, cmd, input, output)
}

func (d *dialogue) send(text string) {
	d.t.Helper()
	if _, err := io.WriteString(d.input, text); err != nil {
		d.t.Fatal(err)
	}
}

func (d *dialogue) signal(signal os.Signal) {
	d.t.Helper()
	if err := d.cmd.Process.Signal(signal); err != nil {
		d.t.Fatal(err)
	}
}

// expect waits for text, and returns what came before it.
func (d *dialogue) expect(text string) string {
	d.t.Helper()
	for deadline := time.After(dialoguePatience); ; {
		if before, after, found := bytes.Cut(d.unread, []byte(text)); found {
			d.unread = after
			return string(before)
		}
		select {
		case more, open := <-d.output:
			if !open {
				d.t.Fatalf("the output ended with %q, want %q", d.unread, text)
			}
			d.unread = append(d.unread, more...)
		case <-deadline:
			d.t.Fatalf("the output stopped at %q, want %q", d.unread, text)
		}
	}
}

func (d *dialogue) expectStatus(want int) {
	d.t.Helper()
	defer time.AfterFunc(dialoguePatience, func() { _ = d.cmd.Process.Kill() }).Stop()
	_ = d.cmd.Wait() // the status tells
	if got := d.cmd.ProcessState.ExitCode(); got != want {
		d.t.Errorf("ended with %v, want status %d", d.cmd.ProcessState, want)
	}
}
