//go:build real

package testsuite_test

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/testsuite/harness"
)

// stack runs the services of docker-compose.yml as processes on loopback, with that file's commands and variables.
type stack struct {
	t        *testing.T
	services map[string]composeService
	// base has on its PATH what the images have.
	base *harness.Shell
	// instead replaces the variables that name another container or a fixed port.
	instead  map[string]string
	nextPort int
	// ui is the address of the Web UI.
	ui string

	database, server *harness.Process
	postgres         func(program string, args ...string) *harness.Process
}

// newStack brings up the database and Temporal.
func newStack(t *testing.T) *stack {
	s := &stack{t: t, services: composeServices(composeProject(t), "--profile", "sandbox"), nextPort: 10_000 + rand.IntN(20_000)}
	bin := t.TempDir()
	for name, built := range map[string]string{"temporal-server": "server", "temporal-sql-tool": "sql"} {
		// The last word: any downloads are reported before it.
		said := strings.Fields(tool(t, "..", "go", "tool", "-n", built))
		require.NoError(t, os.Symlink(said[len(said)-1], filepath.Join(bin, name)))
	}
	s.base = withSlipway(harness.NewShell(t).With("PATH", bin+":"+inRepository(t, "deploy/compose")+":"+os.Getenv("PATH")))

	database, frontend := s.port(), s.port()
	s.ui = "127.0.0.1:" + s.port()
	s.instead = map[string]string{
		"SQL_HOST": "127.0.0.1", "SQL_PORT": database, "POSTGRES_SEEDS": "127.0.0.1", "DB_PORT": database,
		"BIND_ON_IP": "127.0.0.1", "TEMPORAL_ADDRESS": "127.0.0.1:" + frontend,
	}
	server := s.services["temporal"].Environment
	server["FRONTEND_GRPC_PORT"], server["FRONTEND_HTTP_PORT"], server["FRONTEND_MEMBERSHIP_PORT"] = frontend, s.port(), s.port()
	for _, role := range []string{"MATCHING", "HISTORY", "WORKER"} {
		server[role+"_GRPC_PORT"], server[role+"_MEMBERSHIP_PORT"] = s.port(), s.port()
	}

	s.createDatabase()
	s.startDatabase()
	s.job("schema", "credential")
	s.startServer()
	return s
}

// port finds a free port below those that the kernel hands out, so that it is still free at a restart.
// Temporal's PostgreSQL schema cannot hold one above 32767 anyway.
func (s *stack) port() string {
	for range 1000 {
		s.nextPort++
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(s.nextPort)); err == nil {
			require.NoError(s.t, listener.Close())
			return strconv.Itoa(s.nextPort)
		}
	}
	require.FailNow(s.t, "no port is free")
	return ""
}

// operator is a shell on the host that has a copy of the credential.
func (s *stack) operator() *harness.Shell {
	sh := harness.NewShell(s.t).With("TEMPORAL_ADDRESS", s.instead["TEMPORAL_ADDRESS"])
	tool(s.t, s.base.Dir, "cp", "-R", "credential", filepath.Join(sh.Dir, "tls"))
	return sh.Source(sh.Run("credential", "tls").Expect(0).Stdout)
}

// container is one instance of a service.
type container struct {
	*harness.Shell
	service composeService
	mounts  *strings.Replacer
}

func (s *stack) container(name string) container {
	service, found := s.services[name]
	require.True(s.t, found, name)
	mounts := []string{"$$", "$", "127.0.0.1:8233", s.ui, ":8233", s.ui}
	for _, volume := range service.Volumes {
		if volume.Type == "volume" {
			volume.Source = filepath.Join(s.base.Dir, volume.Source)
			require.NoError(s.t, os.MkdirAll(volume.Source, 0o700))
		}
		mounts = append(mounts, volume.Target, volume.Source)
	}
	c := container{Shell: s.base.With(), service: service, mounts: strings.NewReplacer(mounts...)}
	for name, value := range service.Environment {
		if other, replaced := s.instead[name]; replaced {
			value = other
		} else if name == "SLIPWAY_METRICS_ADDRESS" {
			value = "127.0.0.1:" + s.port()
		} else if slices.Contains(service.Tmpfs, filepath.Dir(value)) {
			value = filepath.Join(s.t.TempDir(), filepath.Base(value))
		}
		c.Env[name] = c.mounts.Replace(value)
	}
	return c
}

// exec goes through env, which looks for the program on the container's PATH.
func (c container) exec(command ...string) *harness.Process {
	var words []string
	for _, word := range command {
		words = append(words, c.mounts.Replace(word))
	}
	return c.StartProgram("env", words...)
}

func (c container) healthy() bool {
	check := c.service.Healthcheck.Test
	if check[0] == "CMD-SHELL" {
		return c.exec("sh", "-c", check[1]).Wait().Code == 0
	}
	return c.exec(check[1:]...).Wait().Code == 0
}

// up starts the service's command, and waits for its health check.
func (c container) up() *harness.Process {
	process := c.exec(c.service.Command...)
	harness.Eventually(c.T, "the service is healthy", func() bool { return process.Exited() || c.healthy() })
	require.False(c.T, process.Exited(), process.Stderr.String())
	return process
}

// job runs services side by side, to their end.
func (s *stack) job(names ...string) {
	var jobs []*harness.Process
	for _, name := range names {
		c := s.container(name)
		jobs = append(jobs, c.exec(c.service.Command...))
	}
	for _, job := range jobs {
		job.Wait().Expect(0)
	}
}

func (s *stack) startServer() {
	s.server = s.container("temporal").exec("temporal-server", "--allow-no-auth", "start")
	harness.Eventually(s.t, "Temporal listens", func() bool {
		require.False(s.t, s.server.Exited(), s.server.Stdout.String()+s.server.Stderr.String())
		conn, err := net.Dial("tcp", s.instead["TEMPORAL_ADDRESS"])
		return err == nil && conn.Close() == nil
	})
}

func (s *stack) createDatabase() {
	// Not t.TempDir, which another user cannot enter.
	dir, err := os.MkdirTemp("", "slipway-postgres-")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path, err := exec.LookPath("postgres")
	require.NoError(s.t, err)
	path, err = filepath.EvalSymlinks(path)
	require.NoError(s.t, err)
	bin := filepath.Dir(path)

	sh := harness.NewShell(s.t).With("PGDATA", filepath.Join(dir, "data"))
	sh.Dir = dir
	settings := s.services["postgres"].Environment
	password := sh.File("password", settings["POSTGRES_PASSWORD"])
	var as syscall.SysProcAttr
	if os.Geteuid() == 0 {
		// PostgreSQL refuses to run as root.
		const nobody = 65534
		as.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(s.t, os.Chown(dir, nobody, nobody))
		require.NoError(s.t, os.Chown(filepath.Join(dir, password), nobody, nobody))
		probe := sh.Program(path, "--version")
		if probe.SysProcAttr = &as; probe.Run() != nil {
			// It is installed where only root can go, such as root's home.
			require.NoError(s.t, os.Mkdir(filepath.Join(dir, "bin"), 0o755))
			tool(s.t, bin, "cp", "postgres", "initdb", filepath.Join(dir, "bin"))
			tool(s.t, bin, "cp", "-RP", "../lib", "../share", dir)
			bin = filepath.Join(dir, "bin")
		}
	}
	s.postgres = func(program string, args ...string) *harness.Process {
		command := sh.Program(filepath.Join(bin, program), args...)
		command.SysProcAttr = &as
		return sh.Launch(command)
	}
	s.postgres("initdb", "--no-sync", "--encoding", "UTF8", "--auth", "scram-sha-256", "--username", settings["POSTGRES_USER"], "--pwfile", password).Wait().Expect(0)
}

func (s *stack) startDatabase() {
	database := s.postgres("postgres", "-h", "127.0.0.1", "-p", s.instead["DB_PORT"], "-k", "")
	s.t.Cleanup(func() { crashDatabase(database) })
	s.database = database.Until("ready to accept connections")
}

// crashDatabase ends every PostgreSQL process at once, so that the next start must recover from the log.
func crashDatabase(database *harness.Process) {
	if !database.Exited() {
		database.Signal(syscall.SIGQUIT).Wait()
	}
}
