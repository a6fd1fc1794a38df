//go:build real

package testsuite_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/testsuite/harness"
)

const databasePassword = "4f1c9be07a52d386"

// composeService is what the tests read of a service in `docker-compose config`.
type composeService struct {
	Image       string
	Build       *struct{ Dockerfile string }
	Command     []string
	Tmpfs       []string
	GroupAdd    []string `json:"group_add"`
	Environment map[string]string
	Deploy      struct{ Replicas int }
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published string
	}
	DependsOn       map[string]struct{ Condition string } `json:"depends_on"`
	NetworkMode     string                                `json:"network_mode"`
	StopGracePeriod string                                `json:"stop_grace_period"`
}

func inRepository(t *testing.T, path string) string {
	path, err := filepath.Abs(filepath.Join("..", path))
	require.NoError(t, err)
	return path
}

// composeProject is a directory with the Compose file, and without the .env files that a developer may have.
func composeProject(t *testing.T) *harness.Shell {
	sh := harness.NewShell(t)
	for _, name := range []string{"docker-compose.yml", "deploy"} {
		require.NoError(t, os.Symlink(inRepository(t, name), filepath.Join(sh.Dir, name)))
	}
	return sh
}

func composeServices(sh *harness.Shell, flags ...string) map[string]composeService {
	var config struct{ Services map[string]composeService }
	result := sh.With("POSTGRES_PASSWORD", databasePassword).StartProgram("docker-compose", append(flags, "config", "--format", "json")...).Wait().Expect(0)
	require.Empty(sh.T, result.Stderr)
	require.NoError(sh.T, json.Unmarshal([]byte(result.Stdout), &config))
	return config.Services
}

func TestRealComposeFile(t *testing.T) {
	t.Parallel()
	sh := composeProject(t)
	sh.StartProgram("docker-compose", "config").Wait().Expect(1, "put POSTGRES_PASSWORD in .env")
	for name := range composeServices(sh) {
		assert.NotContains(t, name, "sandbox", "the sandbox needs its profile")
	}

	sh.File("slipway.env", "MAAS_API_KEY=the:real:one\n")
	services := composeServices(sh, "--profile", "sandbox")
	var published []string
	for name, service := range services {
		if service.Build == nil {
			assert.Regexp(t, `^(temporalio/)?[a-z-]+:[\d.]+$`, service.Image, name)
		}
		for _, volume := range service.Volumes {
			if volume.Source == "credential" && service.Build == nil {
				assert.Equal(t, []string{"10001"}, service.GroupAdd, "%s must be able to read the credential", name)
			}
		}
		for _, port := range service.Ports {
			published = append(published, port.HostIP+":"+port.Published)
		}
		for other, need := range service.DependsOn {
			assert.Equal(t, need.Condition == "service_healthy", len(services[other].Healthcheck.Test) > 0, "%s waits for %s", name, other)
		}
		assert.Equal(t, name == "worker", service.Environment["MAAS_API_KEY"] != "", "whether %s has the real credentials", name)
	}
	assert.ElementsMatch(t, []string{"127.0.0.1:7233", "127.0.0.1:8233"}, published)
	assert.Equal(t, strings.Replace(services["temporal"].Image, "server", "admin-tools", 1), services["schema"].Image)

	worker, rehearser := services["worker"], services["sandbox-worker"]
	assert.Equal(t, 2, worker.Deploy.Replicas)
	assert.Equal(t, []string{"CMD", "slipway", "health"}, worker.Healthcheck.Test)
	assert.Contains(t, worker.DependsOn, "namespace", "a worker looks for the search attributes once")
	assert.Contains(t, worker.DependsOn, "key")
	grace, err := time.ParseDuration(worker.StopGracePeriod)
	require.NoError(t, err)
	assert.Greater(t, grace, 30*time.Second)
	for _, kept := range []string{"SLIPWAY_AGE_KEY_FILE", "SLIPWAY_SNAPSHOT_DIR"} {
		assert.Equal(t, worker.Volumes[0].Target, filepath.Dir(worker.Environment[kept]), kept)
	}
	assert.Equal(t, "service:sandbox", rehearser.NetworkMode)
	assert.NotEqual(t, worker.Environment["TEMPORAL_NAMESPACE"], rehearser.Environment["TEMPORAL_NAMESPACE"])
	assert.NotEqual(t, worker.Volumes, rehearser.Volumes)
}

func TestRealDockerfileHasWhatItBuilds(t *testing.T) {
	t.Parallel()
	read := func(name string) string {
		data, err := os.ReadFile(inRepository(t, name))
		require.NoError(t, err)
		return string(data)
	}
	dockerfile, ignored := read("Dockerfile"), read(".dockerignore")
	assert.Contains(t, dockerfile, "FROM golang:"+regexp.MustCompile(`(?m)^go (\S+)`).FindStringSubmatch(read("go.mod"))[1]+" ")
	assert.Regexp(t, `(?m)^USER [1-9]`, dockerfile[strings.LastIndex(dockerfile, "\nFROM "):])
	for path := range strings.FieldsSeq(tool(t, "..", "go", "list", "-deps", "./cmd/slipway", "./deploy/notices")) {
		if own, ok := strings.CutPrefix(path, "github.com/slipway-dev/slipway/"); ok {
			top, _, _ := strings.Cut(own, "/")
			assert.Contains(t, ignored, "\n!"+top+"\n")
		}
	}
}
