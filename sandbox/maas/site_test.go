package maas_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/canonical/gomaasclient/client"
	"github.com/canonical/gomaasclient/entity"
	"github.com/juju/gomaasapi/v2"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
)

// site is a simulator with MAAS's own client in front of it.
type site struct {
	*maas.Server
	t    *testing.T
	rack *rack.Rack
	tap  *wire.Tap
	url  string
	api  *client.Client
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{t: t, rack: rack.New(3), tap: &wire.Tap{Record: true}}
	s.Server = maas.New(maas.Options{Rack: s.rack, Phase: 5 * time.Millisecond, Tap: s.tap})
	web := httptest.NewServer(s.Handler())
	t.Cleanup(s.Close)
	t.Cleanup(web.Close)
	s.url = web.URL + "/MAAS"
	s.api = s.client(s.AdminKey())
	return s
}

// noRetry keeps the client from sleeping and sending again.
type noRetry struct{}

func (noRetry) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		reply.Header.Set("Was-Retry-After", reply.Header.Get("Retry-After"))
		reply.Header.Del("Retry-After")
	}
	return reply, err
}

func (s *site) client(key string) *client.Client {
	c, err := client.GetClientWithTransport(s.url, key, "2.0", noRetry{})
	require.NoError(s.t, err)
	return c
}

// at reaches the calls that the client has no method for.
func (s *site) at(path string) client.APIClient {
	machines, ok := s.api.Machine.(*client.Machine)
	require.True(s.t, ok)
	api := machines.APIClient
	for part := range strings.SplitSeq(path, "/") {
		api = api.GetSubObject(part)
	}
	return api
}

func (s *site) layout(id, name string) {
	s.t.Helper()
	require.NoError(s.t, s.at("machines/"+id).Post("set_storage_layout", url.Values{"storage_layout": {name}}, into(new(entity.Machine))))
}

func into[T any](v *T) func([]byte) error {
	return func(data []byte) error { return json.Unmarshal(data, v) }
}

func (s *site) create(index int, hostname string, commission bool, override map[string]string) (*entity.Machine, error) {
	server := s.rack.Server(index)
	power := map[string]any{}
	for _, params := range []map[string]string{maas.PowerParameters(server.BMC), override} {
		for name, value := range params {
			power["power_parameters_"+name] = value
		}
	}
	return s.api.Machines.Create(&entity.MachineCreateParams{
		Hostname: hostname, Architecture: "amd64/generic", MACAddresses: []string{server.PXEMAC()},
		PowerType: server.BMC.Type, Commission: &commission,
	}, power)
}

func (s *site) machine(name string) maas.Machine {
	s.t.Helper()
	m, ok := s.Machine(name)
	require.True(s.t, ok, "no machine %s", name)
	return m
}

func (s *site) await(name string, status maas.Status) maas.Machine {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		m, _ := s.Machine(name)
		return m.Status == status
	}, 30*time.Second, time.Millisecond, "%s never got to be %s", name, status)
	return s.machine(name)
}

// outcome is a call's result, to be checked in the same expression.
type outcome[T any] struct {
	value T
	err   error
}

func call[T any](value T, err error) outcome[T] { return outcome[T]{value, err} }

func (o outcome[T]) ok(t *testing.T) T {
	t.Helper()
	require.NoError(t, o.err)
	return o.value
}

func (o outcome[T]) refused(t *testing.T, status int, text string) http.Header {
	t.Helper()
	var refusal gomaasapi.ServerError
	require.ErrorAs(t, o.err, &refusal)
	require.Equal(t, status, refusal.StatusCode, refusal.BodyMessage)
	require.Contains(t, refusal.BodyMessage, text)
	return refusal.Header
}
