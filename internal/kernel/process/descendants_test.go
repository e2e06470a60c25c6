package process

import (
	"bufio"
	"os"
	"os/exec"
	"testing"
)

const daemon = "setsid -f sh -c 'echo ready; exec sleep 60'"

func TestKillReachesAnOrphanOnATerminal(t *testing.T) {
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	child := spawnOnTerminal(t, "sleep 60 & echo ready", write)
	write.Close()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	<-child.Done()
	expectEndAfter(t, read, child.Kill)
}

// The test's own executable stands for a program that embeds bpfsh.
func TestKillingAnEmbedderEndsOnlyWhatSpawnStarted(t *testing.T) {
	if os.Getenv("BE_THE_EMBEDDER") != "" {
		embed(t)
		return
	}
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	// The embedder's own child, a cat, echoes from one of these pipes to the other.
	questions, ask, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer ask.Close()
	answers, answer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer answers.Close()
	embedder := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	embedder.Env = append(os.Environ(), "BE_THE_EMBEDDER=1")
	embedder.Stdin, embedder.Stdout, embedder.Stderr = questions, write, answer
	if err := embedder.Start(); err != nil {
		t.Fatal(err)
	}
	for _, theirs := range []*os.File{questions, write, answer} {
		theirs.Close()
	}
	expectEndAfter(t, read, embedder.Process.Kill)
	_ = embedder.Wait() // it was killed
	_, _ = ask.WriteString("there\n")
	if line, err := bufio.NewReader(answers).ReadString('\n'); line != "there\n" {
		t.Errorf("the embedder's own child answered %q, %v", line, err)
	}
}

func embed(t *testing.T) {
	own := exec.Command("cat")
	own.Stdin, own.Stdout = os.Stdin, os.Stderr
	if err := own.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := Spawn(Options{Argv: []string{"sh", "-c", daemon}, Env: os.Environ(), Stdout: os.Stdout, Stderr: os.Stdout}); err != nil {
		t.Fatal(err)
	}
	_ = own.Wait() // this process is killed first
}
