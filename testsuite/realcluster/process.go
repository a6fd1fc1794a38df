//go:build real

// Package realcluster runs real etcd members, a real kube-apiserver and its
// controller manager on loopback, behind the sandbox's Talos machines.
package realcluster

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// process is a running program, whose output is shown if the test fails.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func start(t testing.TB, dir, program string, args ...string) (*process, error) {
	log, err := os.CreateTemp(dir, program+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &process{cmd: exec.CommandContext(context.Background(), program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Dir, p.cmd.Env = log, log, dir, []string{"HOME=" + dir}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // most are killed
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			said, _ := os.ReadFile(log.Name())
			t.Logf("%s ends:\n%s", filepath.Base(log.Name()), said[max(len(said)-1200, 0):])
		}
	})
	return p, nil
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	if p.running() {
		_ = p.cmd.Process.Kill() // it may have just exited
		<-p.exited
	}
}

func freeAddress(t testing.TB) string {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}
