package maas

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	sim "github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func TestCallsThatDamageHardwareRecordsCannotBeSent(t *testing.T) {
	b := newBench(t, rack.New(1))
	before := b.site.Seed(sim.Seed{Server: 1, Status: sim.Ready})
	id := before.SystemID
	nic := at("nodes", id, "interfaces", strconv.Itoa(before.Interfaces[0].ID))
	disk := at("nodes", id, "blockdevices", strconv.Itoa(before.Disks[1].ID))
	for method, requests := range map[string][]request{
		http.MethodDelete: {nic, disk, at("nodes", id, "interfaces", before.Interfaces[0].Name), at("machines", ""), at("machines", "..", "zones")},
		http.MethodPut: {
			nic.with("mac_address", "02:00:00:00:00:01"),
			disk.with("serial", "x"), disk.with("model", "x"), disk.with("id_path", "/dev/x"), disk.with("size", "8000000000"),
		},
		http.MethodPost: {
			at("nodes", id, "interfaces").do("create_physical").with("mac_address", "02:00:00:00:00:01"),
			at("nodes", id, "blockdevices").with("name", "sdz"),
			at("machines", id).do("restore_networking_configuration"),
			at("machines", id).with("op", "restore_default_configuration"),
			at("machines", id, "op-restore_default_configuration"),
		},
	} {
		for _, r := range requests {
			_, err := b.send(b.ctx, method, r)
			assert.True(t, api.IsType(err, api.Internal) && task.IsFinal(err), "%s %s: %v", method, r, err)
		}
	}
	assert.Empty(t, b.site.Violations())
	assert.Equal(t, before, b.machine(id))
}

// behind returns a bench whose client really dials a loopback server.
func behind(t *testing.T, server *httptest.Server, b bench, caFile string) bench {
	t.Cleanup(server.Close)
	client, err := NewClient(Settings{URL: server.URL, APIKey: b.key, CAFile: caFile})
	require.NoError(t, err)
	b.Client = client
	return b
}

func TestARedirectIsNeverFollowed(t *testing.T) {
	var calls int
	b := behind(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls++
		http.Redirect(w, r, "/elsewhere", http.StatusMovedPermanently)
	})), newBench(t, rack.New(0)), "")
	err := b.deleteMachine(b.ctx, "abc123")
	assert.True(t, api.IsType(err, api.SystemUnavailable), "%v", err)
	assert.Equal(t, 1, calls)
}

func TestAPostIsSentOnceAndObeysItsContext(t *testing.T) {
	b := newBench(t, rack.New(1))
	b.site.AnswerNext("POST tags/", sim.Answer{Status: 503, RetryAfter: 1})
	_, err := b.send(b.ctx, http.MethodPost, at("tags").with("name", "a"))
	assert.True(t, err != nil && !task.IsFinal(err), "%v", err)

	ended, end := context.WithCancel(b.ctx)
	end()
	_, err = b.send(ended, http.MethodPost, at("tags").with("name", "a"))
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, b.site.Tags())
}

func TestTLSIsVerified(t *testing.T) {
	b := newBench(t, rack.New(0))
	server := httptest.NewTLSServer(b.site.Handler())
	_, err := behind(t, server, b, "").Check(b.ctx)
	require.ErrorContains(t, err, "not trusted")

	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	_, err = behind(t, server, b, ca).Check(b.ctx)
	assert.NoError(t, err)
}

func TestOneMAASHasOnePin(t *testing.T) {
	for _, spelling := range []string{"http://maas.example/MAAS", "http://MAAS.example:80/MAAS/", " http://maas.example ", "http://maas.example/MAAS/api/2.0/"} {
		pin, err := canonicalURL(spelling)
		require.NoError(t, err)
		assert.Equal(t, "http://maas.example/MAAS", pin)
	}
	_, err := canonicalURL("http://admin:hunter2@maas.example/MAAS")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAPostWithNoParametersHasALength(t *testing.T) {
	lengths := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		lengths <- r.Header.Get("Content-Length")
	}))
	defer server.Close()
	b := newBench(t, rack.New(1))
	b.url, b.transport = server.URL, http.DefaultTransport
	_, err := b.send(b.ctx, http.MethodPost, at("machines", "abc123").do("abort"))
	require.NoError(t, err)
	assert.Equal(t, "0", <-lengths)
}
