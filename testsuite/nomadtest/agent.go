//go:build real

package nomadtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// commonConfig keeps an agent on loopback, with no call home and no Consul.
const commonConfig = `
name                 = %[1]q
data_dir             = %[2]q
bind_addr            = "127.0.0.1"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
ports {
  http = %[3]d
  rpc  = %[4]d
  serf = %[5]d
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
acl { enabled = true }
`

// serverConfig notices a silent client, and collects its claims, in seconds.
const serverConfig = `
server {
  enabled                       = true
  bootstrap_expect              = 1
  min_heartbeat_ttl             = "1s"
  heartbeat_grace               = "5s"
  csi_volume_claim_gc_interval  = "3s"
  csi_volume_claim_gc_threshold = "1s"
}
`

// clientConfig switches off the fingerprints that probe cloud metadata addresses.
const clientConfig = `
client {
  enabled           = true
  servers           = ["127.0.0.1:%d"]
  network_interface = "lo"
  cpu_total_compute = 8000
  memory_total_mb   = 4096
  gc_disk_usage_threshold = 100
  gc_max_allocs     = 1000
  options {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "exec,raw_exec"
  }
  chroot_env { %q = "/bin" }
}
plugin "raw_exec" {
  config { enabled = true }
}
`

// agent is a Nomad process.
type agent struct {
	*exec.Cmd
	http, rpc int
}

// startAgent runs an agent under dir until the test ends.
func startAgent(tb testing.TB, dir, name, role string) *agent {
	tb.Helper()
	program, err := exec.LookPath("nomad")
	require.NoError(tb, err, "these tests need nomad on PATH")

	ports := freePorts(tb, 3)
	config := filepath.Join(dir, name+".hcl")
	text := fmt.Sprintf(commonConfig, name, filepath.Join(dir, name), ports[0], ports[1], ports[2]) + role
	require.NoError(tb, os.WriteFile(config, []byte(text), 0o600))
	log, err := os.Create(filepath.Join(dir, name+".log"))
	require.NoError(tb, err)

	a := &agent{Cmd: exec.Command(program, "agent", "-config", config), http: ports[0], rpc: ports[1]}
	a.Stdout, a.Stderr = log, log
	a.Env = []string{"PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1"}
	a.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(tb, a.Start())
	tb.Cleanup(func() {
		_ = a.Process.Signal(os.Interrupt)
		defer time.AfterFunc(10*time.Second, func() { _ = a.Process.Kill() }).Stop()
		_ = a.Wait() // an interrupted agent exits 1
		_ = log.Close()
		if text, err := os.ReadFile(log.Name()); err == nil && tb.Failed() {
			tb.Logf("%s ended its log with:\n%s", name, text[max(0, len(text)-2000):])
		}
	})
	return a
}

func freePorts(tb testing.TB, n int) (ports []int) {
	tb.Helper()
	if n == 0 {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	defer func() { _ = listener.Close() }() // held until the others are chosen
	address, ok := listener.Addr().(*net.TCPAddr)
	require.True(tb, ok)
	return append(freePorts(tb, n-1), address.Port)
}

// shortTempDir makes a directory whose name leaves room for a plugin's socket
// path. Clients leave mounts in it, which must go before it does.
func shortTempDir(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("", "nomad") // TempDir's names are too long
	require.NoError(tb, err)
	require.NoError(tb, os.Chmod(dir, 0o755)) // tasks run as nobody
	tb.Cleanup(func() {
		mounts, err := os.ReadFile("/proc/self/mounts")
		require.NoError(tb, err)
		for _, line := range slices.Backward(strings.Split(string(mounts), "\n")) {
			if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], dir+"/") {
				require.NoError(tb, syscall.Unmount(fields[1], syscall.MNT_DETACH), fields[1])
			}
		}
		require.NoError(tb, os.RemoveAll(dir))
	})
	return dir
}
