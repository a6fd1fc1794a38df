//go:build real

package nomadtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/slipway-dev/slipway/sandbox/nomad"
)

type agents struct {
	address, token string
	storage        *nomad.Storage
	clients        map[string]*agent
}

func (c *agents) Address() string         { return c.address }
func (c *agents) Token() string           { return c.token }
func (c *agents) Storage() *nomad.Storage { return c.storage }

// Silence freezes or thaws the client's agent.
func (c *agents) Silence(node string, silent bool) bool {
	signal := syscall.SIGCONT
	if silent {
		signal = syscall.SIGSTOP
	}
	a, ok := c.clients[node]
	return ok && a.Process.Signal(signal) == nil
}

// SetPower kills the client's agent, or starts another in its place.
func (c *agents) SetPower(node string, on bool) bool {
	a, ok := c.clients[node]
	if !ok {
		return false
	}
	if !on {
		return a.Process.Kill() == nil && a.Wait() != nil
	}
	a.Cmd = &exec.Cmd{Path: a.Path, Args: a.Args, Env: a.Env, Stdout: a.Stdout, Stderr: a.Stderr, SysProcAttr: a.SysProcAttr}
	return a.Start() == nil
}

// Real starts a real server and two real clients on loopback, which last as long as the test.
func Real(tb testing.TB) Cluster {
	tb.Helper()
	require.Zero(tb, os.Geteuid(), "a Nomad task mounts a volume only under the exec driver, which needs root")
	dir := shortTempDir(tb)
	bin := filepath.Join(dir, "bin")
	build := exec.CommandContext(tb.Context(), "go", "build", "-o", bin+"/", "github.com/slipway-dev/slipway/testsuite/nomadtest/task")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(tb, err, "%s", out)

	server := startAgent(tb, dir, "server", serverConfig)
	c := &agents{address: fmt.Sprintf("http://127.0.0.1:%d", server.http), storage: nomad.NewStorage(), clients: map[string]*agent{}}
	c.token = bootstrap(tb, c.address)
	for _, name := range []string{Node1, Node2} {
		servePlugin(tb, filepath.Join(dir, name+".sock"), &plugin{
			storage: c.storage, node: name, publishDir: filepath.Join(dir, name, "client/csi/monolith", nomad.Plugin),
		})
		c.clients[name] = startAgent(tb, dir, name, fmt.Sprintf(clientConfig, server.rpc, bin))
	}

	admin := inDefault(tb, c)
	admin.Register(pluginJob(dir))
	tb.Cleanup(func() {
		// Tasks outlive their agent, so they go first.
		admin.StopPlugin()
	})
	admin.AwaitPlugin()
	return c
}

// bootstrap waits for the keyring, without which a client takes 25 s to
// register, and returns the management token.
func bootstrap(tb testing.TB, address string) string {
	tb.Helper()
	client := connect(tb, address, "", "")
	Eventually(tb, "the server's keyring", func() bool {
		var set struct{ Keys []struct{} }
		_, err := client.Raw().Query("/.well-known/jwks.json", &set, nil)
		return err == nil && len(set.Keys) > 0
	})
	token, _, err := client.ACLTokens().Bootstrap(nil)
	require.NoError(tb, err)
	return token.SecretID
}

func servePlugin(tb testing.TB, socket string, p *plugin) {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "unix", socket)
	require.NoError(tb, err)
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, p)
	csi.RegisterControllerServer(server, p)
	csi.RegisterNodeServer(server, p)
	go func() { _ = server.Serve(listener) }() // ends with Stop
	tb.Cleanup(server.Stop)
}

func pluginJob(dir string) *api.Job {
	task := newTask("raw_exec", filepath.Join(dir, "bin", "task"), "plugin")
	task.Env = map[string]string{"PLUGIN_SOCKET": dir + "/${node.unique.name}.sock"}
	task.CSIPluginConfig = &api.TaskCSIPluginConfig{ID: nomad.Plugin, Type: api.CSIPluginTypeMonolith, MountDir: "/csi"}
	return &api.Job{ID: new(nomad.Plugin), Type: new(api.JobTypeSystem), TaskGroups: []*api.TaskGroup{api.NewTaskGroup("plugin", 1).AddTask(task)}}
}
