package testsuite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/inventory"
)

// largeSite has that many machines, of which 3 in 10 are Nomad clients. It returns its variables.
func largeSite(b *testing.B, machines int) map[string]string {
	box, err := sandbox.Start(b.Context(), sandbox.Options{Dir: b.TempDir(), Machines: machines, Systems: []string{"maas"}})
	require.NoError(b, err)
	b.Cleanup(box.Close)
	var clients []nomad.Client
	for i := 1; i <= machines; i++ {
		m := box.MAAS.Seed(maas.Seed{Server: i, Status: maas.Ready})
		if i%10 < 3 {
			clients = append(clients, nomad.Client{Name: m.Hostname, MAC: box.Rack.Server(i).PXEMAC()})
		}
	}
	cluster := nomad.New(nomad.Options{Clients: clients})
	b.Cleanup(cluster.Close)
	server := httptest.NewServer(cluster.Handler())
	b.Cleanup(server.Close)
	box.Env["NOMAD_ADDR"], box.Env["NOMAD_TOKEN"], box.Env["HOME"] = server.URL, cluster.Token(), b.TempDir()
	return box.Env
}

// justFetch makes one request of each system, and decodes nothing.
func justFetch(b *testing.B, env map[string]string) {
	key := strings.Split(env["MAAS_API_KEY"], ":")
	oauth := fmt.Sprintf(`OAuth oauth_version="1.0", oauth_signature_method="PLAINTEXT", oauth_consumer_key=%q, oauth_token=%q, oauth_signature="&%s", oauth_nonce="%d", oauth_timestamp="%d"`,
		key[0], key[1], key[2], time.Now().UnixNano(), time.Now().Unix())
	for _, call := range [][3]string{
		{env["MAAS_API_URL"] + "/api/2.0/machines/", "Authorization", oauth},
		{env["NOMAD_ADDR"] + "/v1/nodes?resources=true", "X-Nomad-Token", env["NOMAD_TOKEN"]},
	} {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, call[0], nil)
		require.NoError(b, err)
		request.Header.Set(call[1], call[2])
		response, err := http.DefaultClient.Do(request)
		require.NoError(b, err)
		_, err = io.Copy(io.Discard, response.Body)
		require.NoError(b, err)
		require.NoError(b, response.Body.Close())
		require.Equal(b, http.StatusOK, response.StatusCode)
	}
}

// BenchmarkMachineList compares a listing with just fetching its machines and nodes, turn by turn.
// The targets are a list/fetch of 2 at most, and a time a machine that does not grow with the site.
func BenchmarkMachineList(b *testing.B) {
	for _, machines := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(machines), func(b *testing.B) {
			env := largeSite(b, machines)
			settings, err := worker.Load(func(name string) string { return env[name] })
			require.NoError(b, err)
			var fetching, listing time.Duration
			for b.Loop() {
				began := time.Now()
				justFetch(b, env)
				fetched := time.Now()
				connections := settings.Connections()
				reader, err := inventory.NewReader(settings, connections)
				require.NoError(b, err)
				found, err := reader.List(b.Context(), inventory.Filter{Systems: []string{inventory.Nomad}})
				fetching, listing = fetching+fetched.Sub(began), listing+time.Since(fetched)
				connections.Close()
				require.NoError(b, err)
				require.NoError(b, found.Incomplete())
				require.Len(b, found.Machines, machines*3/10)
			}
			b.ReportMetric(float64(listing)/float64(fetching), "list/fetch")
			b.ReportMetric(fetching.Seconds()/float64(b.N), "fetch-s")
			b.ReportMetric(listing.Seconds()/float64(b.N), "list-s")
			b.ReportMetric(float64(listing.Microseconds())/float64(b.N*machines), "µs/machine")
		})
	}
}
