package testsuite_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

var updateTranscripts = flag.Bool("update", false, "write the transcripts anew")

// changing is what differs from run to run, and its stand-in.
var changing = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(?m)^(running|waiting|retrying| *waiting for) .*\n`), ""},
	{regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`), "UUID"},
	{regexp.MustCompile(`\b[0-9a-f]{16,}\b`), "HASH"},
	{regexp.MustCompile(`@[0-9a-z]{8}\b`), "@RUN"},
	{regexp.MustCompile(`\([0-9a-f]{8}\)`), "(ID)"},
	{regexp.MustCompile(`127\.0\.0\.1:\d+`), "HOST"},
	{regexp.MustCompile(`(index|Talos node ID:) \w+`), "$1 N"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`), "TIME"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\d [\d:]{8}`), "TIME"},
	{regexp.MustCompile(` \((\d+m)?[\d.]+m?s\)`), ""},
}

// transcript runs commands, and compares all that they print with testdata/transcripts/NAME.txt.
func transcript(w *harness.World, sh *harness.Shell, name string, commands ...string) {
	var said strings.Builder
	for _, command := range commands {
		result := sh.StartProgram("sh", "-c", `"$0" `+command+" 2>&1", sh.Command().Path).Wait()
		fmt.Fprintf(&said, "$ slipway %s\n%s[exit %d]\n\n", command, result.Stdout, result.Code)
	}
	text := said.String()
	for _, m := range append(w.MAAS.Machines(), w.MAAS.Deleted()...) {
		text = strings.ReplaceAll(text, m.SystemID, "SYSTEM-ID")
	}
	for _, c := range changing {
		text = c.pattern.ReplaceAllString(text, c.with)
	}
	path := filepath.Join("testdata", "transcripts", name+".txt")
	if *updateTranscripts {
		require.NoError(w.T, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(w.T, os.WriteFile(path, []byte(text), 0o600))
	}
	golden, err := os.ReadFile(path)
	require.NoError(w.T, err)
	assert.Equal(w.T, string(golden), text, "if the new words are right, run `go test ./testsuite -run Transcript -update`")
}

func TestTranscriptOfAnEnrollment(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_SECRET_BMC", "sandbox-bmc-pass")
	const enroll = "machine enroll node01 --mac 52:54:00:00:00:01 --power-type ipmi --power-user admin --power-pass-secret BMC --power-address 198.18.0.1"
	transcript(w, sh, "enroll", enroll+" --zone nowhere --yes", enroll+" --dry-run", enroll, enroll+" --yes", enroll+" --yes")
}

func TestTranscriptOfEvacuations(t *testing.T) {
	w := newClustersWorld(t)
	transcript(w.World, w.Shell(), "evacuate",
		"machine decommission w-3 --yes",
		"machine decommission cp-3 --evacuate --dry-run",
		"machine decommission n-1 --evacuate --dry-run",
		"machine decommission n-1 --evacuate --allow-unchecked-erase --dry-run",
	)
}

func TestTranscriptOfClusterPlans(t *testing.T) {
	w := newTalosWorld(t)
	transcript(w.World, w.Shell(), "cluster",
		"cluster scale-down w-4 --yes", "cluster scale-down cp-1 cp-2 cp-3 --yes", "cluster scale-down w-3 w-2 --dry-run",
	)
}

func TestTranscriptOfAFleetsPlan(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	w.MAAS.Seed(maas.Seed{Server: 3, Status: maas.Deployed, Hostname: "node03"})
	sh := w.Shell()
	sh.File("old.csv", "Hostname,Rack\nnode01,A\nnode02,A\nnode03,A\nnode4,A\n")
	transcript(w, sh, "fleet", "fleet decommission -f old.csv --yes", "fleet decommission -f old.csv --skip-refused --dry-run")
}

func TestTranscriptOfTheInventory(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell().With("SLIPWAY_USER", "ada")
	seedReady(w.World, 1)
	w.Nomad.Register(nomad.Client{Name: "cloud-1", MAC: "02:00:00:00:00:99"})
	sh.Run("machine", "update", "n-1", "--tag", "web", "--yes").Expect(0)
	transcript(w.World, sh, "machine-list", "machine list", "machine list --system nomad --tag web --json", "machine list --cluster sandbx")
	transcript(w.World, sh, "machine-show", "machine show n-1", "machine show w-3", "machine show n-3")
}

func TestTranscriptOfAnAudit(t *testing.T) {
	w := newClustersWorld(t)
	w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01"})
	w.cordon("w-2", true)
	w.nomad.SetEligible("n-2", false)
	transcript(w.World, w.Shell(), "audit", "audit", "audit --json")
}
