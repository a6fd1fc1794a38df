package harness

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
)

// Shell runs slipway as a process of its own, with nothing of the test's environment but PATH.
type Shell struct {
	T   testing.TB
	Env map[string]string
	// Dir is the working directory.
	Dir string
	// trail is nil for a shell that belongs to no world.
	trail *trail
}

// Shell returns a shell that is connected to the world's sandbox, with a new state directory.
func (w *World) Shell() *Shell {
	s := NewShell(w.T)
	state := s.Env["SLIPWAY_STATE_DIR"]
	maps.Copy(s.Env, w.Env)
	s.Env["SLIPWAY_STATE_DIR"], s.trail = state, &w.trail
	return s
}

// NewShell returns a shell with no connection and a new state directory.
func NewShell(t testing.TB) *Shell {
	dir := t.TempDir()
	return &Shell{T: t, Dir: dir, Env: map[string]string{
		"PATH": os.Getenv("PATH"), "HOME": dir, "SLIPWAY_STATE_DIR": filepath.Join(dir, "state"),
	}}
}

// With returns a copy of the shell with more variables, given as name, value, name, value.
func (s *Shell) With(pairs ...string) *Shell {
	other := &Shell{T: s.T, Dir: s.Dir, Env: maps.Clone(s.Env), trail: s.trail}
	for i := 0; i < len(pairs); i += 2 {
		other.Env[pairs[i]] = pairs[i+1]
	}
	return other
}

// Source returns a copy of the shell that has evaluated a script's exports.
func (s *Shell) Source(script string) *Shell {
	s.T.Helper()
	result := s.StartProgram("sh", "-c", `eval "$1" && env`, "sh", script).Wait().Expect(0)
	other := s.With()
	for line := range strings.Lines(result.Stdout) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		other.Env[name] = value
	}
	return other
}

// File writes a file into the working directory, and returns its name.
func (s *Shell) File(name, content string) string {
	require.NoError(s.T, os.WriteFile(filepath.Join(s.Dir, name), []byte(content), 0o600))
	return name
}

// Run runs slipway to its end.
func (s *Shell) Run(args ...string) Result {
	s.T.Helper()
	return s.Start(args...).Wait()
}

// Start starts slipway.
func (s *Shell) Start(args ...string) *Process {
	s.T.Helper()
	return s.Launch(s.Command(args...))
}

// StartProgram starts another program, which must be on PATH.
func (s *Shell) StartProgram(name string, args ...string) *Process {
	s.T.Helper()
	return s.Launch(s.Program(name, args...))
}

// Command prepares slipway, for a test that sets its streams itself and then calls Launch.
func (s *Shell) Command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(s.T, err)
	return s.Program(self, args...)
}

// Program is Command for another program.
func (s *Shell) Program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Dir, cmd.Env = s.Dir, []string{asCommand + "=1"}
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Launch starts a command. It is killed when the test ends.
func (s *Shell) Launch(cmd *exec.Cmd) *Process {
	s.T.Helper()
	p := &Process{t: s.T, Cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Stderr
	}
	require.NoError(s.T, cmd.Start())
	if s.trail != nil {
		s.trail.add(p, s.Env["SLIPWAY_STATE_DIR"])
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	s.T.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
	})
	return p
}

// Process is a running program.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr Buffer

	t      testing.TB
	exited chan struct{}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Until waits until standard error has these words.
func (p *Process) Until(words string) *Process {
	p.t.Helper()
	Eventually(p.t, "the command says "+words, func() bool { return p.Exited() || strings.Contains(p.Stderr.String(), words) })
	require.Contains(p.t, p.Stderr.String(), words)
	return p
}

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) *Process {
	require.NoError(p.t, p.Cmd.Process.Signal(signal))
	return p
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	defer func() {
		if !p.Exited() {
			p.t.Logf("%v has said: %s", p.Cmd.Args[1:], p.Stderr.String())
		}
	}()
	Eventually(p.t, "the command ends", p.Exited)
	return Result{t: p.t, Code: p.Cmd.ProcessState.ExitCode(), Stdout: p.Stdout.String(), Stderr: p.Stderr.String()}
}

// Result is what a process left.
type Result struct {
	Code           int
	Stdout, Stderr string

	t testing.TB
}

// Expect requires an exit code, and words on standard error.
func (r Result) Expect(code int, words ...string) Result {
	r.t.Helper()
	require.Equal(r.t, code, r.Code, "stdout: %s\nstderr: %s", r.Stdout, r.Stderr)
	for _, said := range words {
		require.Contains(r.t, r.Stderr, said)
	}
	return r
}

// Report decodes standard output, which must be one report and nothing else.
func (r Result) Report() (report api.Report) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal([]byte(r.Stdout), &report), "stdout: %s\nstderr: %s", r.Stdout, r.Stderr)
	return report
}
