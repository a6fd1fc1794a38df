package maas_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/canonical/gomaasclient/entity"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
)

func TestWrongBMCLeavesTheRowAndTheRetryCollides(t *testing.T) {
	s := newSite(t)
	call(s.create(1, "node01", true, map[string]string{"power_address": "198.18.99.99"})).
		refused(t, 503, "No rack controllers can access the BMC of node node01")
	require.Equal(t, maas.StatusNew, s.machine("node01").Status)

	retry := call(s.create(1, "node01", true, nil))
	retry.refused(t, 400, "MAC address 52:54:00:00:00:01 already in use on node01.")
	retry.refused(t, 400, "Node with this Hostname already exists.")
	require.Len(t, s.Machines(), 1)
	require.Equal(t, wire.Call{System: "maas", Name: "POST machines/", Write: true}, s.tap.Calls()[0])
}

func TestEveryPowerTypeCommissions(t *testing.T) {
	for _, powerType := range maas.PowerTypes() {
		if powerType == "manual" {
			continue
		}
		t.Run(powerType, func(t *testing.T) {
			s := newSite(t)
			s.rack.Update(1, rack.PoweredBy(powerType))
			s.SetFaults(1, maas.Faults{CommissioningHangs: true})
			id := call(s.create(1, "node01", true, nil)).ok(t).SystemID
			require.Equal(t, "on", call(s.api.Machine.GetPowerState(id)).ok(t).State)

			s.SetFaults(1, maas.Faults{})
			s.await(id, maas.Ready)
			m := call(s.api.Machine.Get(id)).ok(t)
			require.Equal(t, "S1-0", m.BootDisk.Serial)
			require.Equal(t, "auto", m.BootInterface.Links[0].Mode)
			require.Len(t, m.InterfaceSet, 2)
			require.Equal(t, "off", call(s.api.Machine.GetPowerState(id)).ok(t).State)
		})
	}
}

func TestManualMachineWaitsForAPerson(t *testing.T) {
	s := newSite(t)
	s.rack.Update(1, rack.PoweredBy("manual"))
	call(s.create(1, "patient", true, nil)).ok(t)
	call(s.create(2, "clock", true, nil)).ok(t)
	s.await("clock", maas.Ready)
	require.Equal(t, maas.Commissioning, s.machine("patient").Status)
	s.rack.PowerOn(1)
	s.await("patient", maas.Ready)
}

func TestAnotherServersBMCStartsThatServer(t *testing.T) {
	s := newSite(t)
	s.Configure(func(c *maas.Settings) { c.NodeTimeout = time.Millisecond })
	call(s.create(1, "node01", true, map[string]string{"power_address": "198.18.0.2"})).ok(t)
	s.await("node01", maas.FailedCommissioning)
	require.NotEqual(t, "node01", s.await(rack.MAC(2, 0), maas.StatusNew).Hostname)
}

func TestDeletedWhileOnEnlistsItself(t *testing.T) {
	s := newSite(t)
	old := s.Seed(maas.Seed{Server: 1, Status: maas.Deployed})
	require.NoError(t, s.api.Machine.Delete(old.SystemID))
	call(0, s.api.Machine.Delete(old.SystemID)).refused(t, 404, "No Machine matches the given query.")

	back := s.await(rack.MAC(1, 0), maas.StatusNew)
	require.NotEqual(t, old.SystemID, back.SystemID)
	require.Equal(t, "maas", back.Power["power_user"])
	require.True(t, s.rack.Server(1).Disks[0].HasData)
}

func TestKeys(t *testing.T) {
	s := newSite(t)
	require.True(t, call(s.api.Users.Whoami()).ok(t).IsSuperUser)
	stranger := s.client(s.AdminKey() + "x")
	call(stranger.Users.Whoami()).refused(t, 401, "Authorization Error")
	require.Equal(t, "3.7.3", call(stranger.Version.Get()).ok(t).Version)

	key := strings.Split(s.AdminKey(), ":")
	send := func(nonce string, at time.Time) string {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/MAAS/api/2.0/users/op-whoami", nil)
		r.Header.Set("Authorization", fmt.Sprintf(`OAuth oauth_signature_method="PLAINTEXT", oauth_consumer_key=%q, oauth_token=%q, `+
			`oauth_signature="%%26%s", oauth_timestamp="%d", oauth_nonce=%q`, key[0], key[1], key[2], at.Unix(), nonce))
		w := httptest.NewRecorder()
		s.Handler().ServeHTTP(w, r)
		return w.Body.String()
	}
	require.Contains(t, send("a", time.Now()), `"username":"admin"`)
	require.Contains(t, send("a", time.Now()), "Nonce already used")
	require.Contains(t, send("b", time.Now().Add(-time.Hour)), "Expired timestamp")

	m := call(s.client(s.UserKey()).Machines.Create(&entity.MachineCreateParams{
		Architecture: "amd64/generic", MACAddresses: []string{rack.MAC(1, 0)}, PowerType: "manual", Description: "mine",
	}, nil)).ok(t)
	require.Empty(t, m.Description)
	require.Equal(t, "New", m.StatusName)
}

func TestLookups(t *testing.T) {
	s := newSite(t)
	s.rack.Update(1, func(v *rack.Server) { v.NICs[0].MAC = "b8:ae:ed:73:38:40" })
	s.Seed(maas.Seed{Server: 1, Zone: "rack1", Tags: []string{"gpu"}})
	s.Seed(maas.Seed{Server: 2})
	s.SeedDevice("printer", "02:00:00:00:00:01")
	count := func(path string, query url.Values) int {
		var found []entity.Machine
		require.NoError(t, s.at(path).Get("", query, into(&found)))
		return len(found)
	}
	require.Equal(t, 1, count("machines", url.Values{"mac_address": {"b8:ae:ed:73:38:40"}}))
	require.Equal(t, 0, count("machines", url.Values{"mac_address": {"B8:AE:ED:73:38:40"}}))
	require.Equal(t, 2, count("machines", url.Values{"hostname": {"server-1", "server-2", "printer"}}))
	require.Equal(t, 1, count("machines", url.Values{"zone": {"rack1"}, "tags": {"gpu"}, "status": {"new"}}))
	require.Equal(t, 1, count("nodes", url.Values{"hostname": {"printer"}}))
	call(0, s.at("machines").Get("", url.Values{"description": {"x"}}, nil)).refused(t, 400, "No such constraint.")

	require.Len(t, call(s.api.Zones.Get()).ok(t), 2)
	require.Len(t, call(s.api.ResourcePools.Get()).ok(t), 1)
	require.Len(t, call(s.api.Domains.Get()).ok(t), 1)
	require.Len(t, call(s.api.Subnets.Get()).ok(t), 3)
	require.Len(t, call(s.api.VLANs.Get(0)).ok(t), 2)
	require.Len(t, call(s.api.IPRanges.Get()).ok(t), 1)
	require.Len(t, call(s.api.BootResources.Get(&entity.BootResourcesReadParams{})).ok(t), 4)
	require.Len(t, call(s.api.NodeScripts.Get(&entity.NodeScriptReadParams{Type: "release"})).ok(t), 1)
	call(s.api.Tags.Create(&entity.TagParams{Name: "gpu"})).refused(t, 400, "already exists")
	require.NoError(t, s.api.Tag.AddMachines("gpu", []string{s.machine("server-2").SystemID}))
	require.Equal(t, []string{"gpu"}, s.machine("server-2").Tags)
}

func TestBMCRows(t *testing.T) {
	s := newSite(t)
	call(s.create(1, "a", false, map[string]string{"color": "red"})).refused(t, 400, "Unknown parameter(s): color.")
	call(s.create(1, "a", false, nil)).ok(t)
	header := call(s.create(2, "b", false, map[string]string{"power_address": "198.18.0.1"})).refused(t, 409, "")
	require.Equal(t, "5", header.Get("Was-Retry-After"))

	s.SeedVMHost("kvm", "a", s.rack.Update(2, rack.PoweredBy("virsh")).BMC)
	guest := call(s.create(2, "b", false, map[string]string{"power_pass": "ignored"})).ok(t)
	require.Equal(t, "kvm", guest.VMHost.Name)
	require.Equal(t, rack.BMCPassword, call(s.api.Machine.GetPowerParameters(guest.SystemID)).ok(t)["power_pass"])
	require.Equal(t, s.machine("a").SystemID, call(s.api.VMHosts.Get()).ok(t)[0].Host.SystemID)
	call(0, s.api.Machine.Delete(s.machine("a").SystemID)).refused(t, 400, "VM hosts must be removed first: kvm")
	require.NoError(t, s.api.Machine.Delete(guest.SystemID))
	require.Equal(t, []string{"b"}, s.DestroyedVMs())
}

func TestFailureShowsInEventsAndResults(t *testing.T) {
	s := newSite(t)
	s.SetFaults(1, maas.Faults{TestingFails: true})
	id := call(s.create(1, "node01", true, nil)).ok(t).SystemID
	s.await(id, maas.FailedTesting)
	call(s.api.Machine.Commission(id, &entity.MachineCommissionParams{})).refused(t, 400, "not available because of the current state")

	events := call(s.api.Events.Get(&entity.EventParams{ID: id, Level: "DEBUG"})).ok(t).Events
	require.Equal(t, "From 'Testing' to 'Failed testing'", events[0].Description)
	oldest := len(events) - 1
	next := call(s.api.Events.Get(&entity.EventParams{Level: "DEBUG", After: strconv.Itoa(events[oldest].ID), Limit: "2"})).ok(t)
	require.Equal(t, events[oldest-2:oldest], next.Events)

	sets := call(s.api.NodeResults.Get(id, &entity.NodeResultParams{Type: entity.TESTING, IncludeOutput: true})).ok(t)
	require.Equal(t, entity.FAILED, sets[0].Results[0].Status)
	require.NotEmpty(t, sets[0].Results[0].Output)
}

func TestAbortGoesToNewAndShowsTheOldStatus(t *testing.T) {
	s := newSite(t)
	s.SetFaults(1, maas.Faults{CommissioningHangs: true})
	id := s.Seed(maas.Seed{Server: 1, Status: maas.Ready}).SystemID
	require.NoError(t, s.Do(id, "commission"))
	require.Equal(t, "Commissioning", call(s.api.Machine.Abort(id, "")).ok(t).StatusName)
	require.Equal(t, maas.StatusNew, s.machine(id).Status)
	require.False(t, s.rack.Server(1).On)
}

func TestCannedAnswersAndEchoedPasswords(t *testing.T) {
	s := newSite(t)
	s.AnswerNext("POST machines/", maas.Answer{Status: 503, Body: "before"})
	s.AnswerNext("POST machines/", maas.Answer{Status: 504, Body: "after", AfterEffect: true})
	wrong := map[string]string{"power_pass": "hunter2"}
	call(s.create(1, "a", false, wrong)).refused(t, 503, "before")
	require.Empty(t, s.Machines())
	call(s.create(1, "a", false, wrong)).refused(t, 504, "after")

	s.Configure(func(c *maas.Settings) { c.EchoPowerPassword = true })
	call(s.api.Machine.GetPowerState(s.machine("a").SystemID)).refused(t, 503, "hunter2")
}

func TestSeedReachesEveryStatus(t *testing.T) {
	r := rack.New(0)
	s := maas.New(maas.Options{Rack: r, Phase: time.Hour})
	defer s.Close()
	for _, status := range []maas.Status{
		maas.StatusNew, maas.Commissioning, maas.FailedCommissioning, maas.Testing, maas.FailedTesting, maas.Ready,
		maas.Broken, maas.Allocated, maas.Deploying, maas.FailedDeployment, maas.Deployed, maas.DiskErasing,
		maas.FailedDiskErasing, maas.Releasing, maas.FailedReleasing,
	} {
		require.Equal(t, status, s.Seed(maas.Seed{Server: r.Add().Index, Status: status}).Status)
	}
	enlisted := s.Seed(maas.Seed{Server: r.Add().Index, SelfEnlisted: true})
	require.Equal(t, maas.StatusNew, enlisted.Status)
	require.Len(t, enlisted.Interfaces, 2)
}

func BenchmarkSeedTenThousand(b *testing.B) {
	for b.Loop() {
		s := maas.New(maas.Options{Rack: rack.New(10_000), Phase: time.Hour})
		for i := range 10_000 {
			s.Seed(maas.Seed{Server: i + 1, Status: maas.Deployed})
		}
		s.Close()
	}
}
