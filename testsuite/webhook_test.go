package testsuite_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// receiver is the other end of a webhook, behind a private CA.
type receiver struct {
	mu     sync.Mutex
	events []api.Event
	// answers are the status codes to give first.
	answers []int
	// beforeAnswer, if set, is called once an event is in.
	beforeAnswer func()
}

func receiveWebhook(w *harness.World, answers ...int) *receiver {
	const path, key = "planted-in-the-webhook-url", "planted-signing-key"
	r := &receiver{answers: answers}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write(body)
		assert.Equal(w.T, "sha256="+hex.EncodeToString(mac.Sum(nil)), request.Header.Get(api.SignatureHeader))
		assert.Equal(w.T, "/"+path, request.URL.Path)
		var event api.Event
		assert.NoError(w.T, json.Unmarshal(body, &event))
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.events = append(r.events, event); r.beforeAnswer != nil {
			r.beforeAnswer()
		}
		if len(r.answers) > 0 {
			reply.Header().Set("Location", "/elsewhere")
			http.Error(reply, "cannot take "+request.URL.Path, r.answers[0])
			r.answers = r.answers[1:]
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	w.T.Cleanup(server.Close)
	authority := filepath.Join(w.T.TempDir(), "ca.pem")
	require.NoError(w.T, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	w.Env["SLIPWAY_WEBHOOK_URL"], w.Env["SLIPWAY_WEBHOOK_SECRET"], w.Env["SLIPWAY_WEBHOOK_CACERT"] = server.URL+"/"+path, key, authority
	w.Secrets = append(w.Secrets, path, key)
	return r
}

func (r *receiver) got() []api.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

func (r *receiver) story() (story []string) {
	for _, event := range r.got() {
		story = append(story, string(event.Event)+" "+string(event.Outcome))
	}
	return story
}

func TestWebhookHearsOfEveryTurnThoughCommandsExit(t *testing.T) {
	w := newWorld(t)
	hook := receiveWebhook(w)
	sh := w.Shell().With("SLIPWAY_USER", "ada")
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	command := sh.Start(enrollCommand(t, "--yes", "--require-approval", "--keep-on-failure")...).Until("To go ahead")
	harness.Eventually(t, "the webhook is called", func() bool { return len(hook.got()) > 0 })
	sh.With("SLIPWAY_USER", "grace").Run("approve", enrollID, "--plan", hook.got()[0].PlanHash).Expect(api.ExitStuck)
	command.Wait().Expect(api.ExitStuck)
	assert.Equal(t, []string{"waiting_for_approval ", "stuck stuck"}, hook.story())
	sh.Run("abandon", enrollID).Expect(api.ExitStuck)

	require.Equal(t, []string{"waiting_for_approval ", "stuck stuck", "ended abandoned"}, hook.story())
	stuck := hook.got()[1]
	assert.Equal(t, enrollID, stuck.ID)
	assert.Equal(t, api.People{StartedBy: "ada", ApprovedBy: "grace"}, stuck.People)
	assert.NotEmpty(t, stuck.Leftovers)
	assert.Contains(t, stuck.Text, enrollID+": stuck: ")
	assert.NotEqual(t, stuck.Delivery, hook.got()[2].Delivery)
	w.ScanForSecrets()
}

func TestWebhookTroubleNeverChangesAnOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		answers []int
		set     map[string]string
		calls   int
		warning string
	}{
		"passing":    {answers: []int{503, 429}, calls: 3},
		"lasting":    {answers: []int{500, 500, 500, 500, 500}, calls: 4, warning: "it answered 500"},
		"refused":    {answers: []int{404}, calls: 1, warning: "it answered 404"},
		"redirected": {answers: []int{307}, calls: 1, warning: "it answered 307"},
		"untrusted":  {set: map[string]string{"SLIPWAY_WEBHOOK_CACERT": ""}, warning: "certificate is not trusted"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			hook := receiveWebhook(w, c.answers...)
			for variable, value := range c.set {
				w.Env[variable] = value
			}
			report := w.Run(enrollment(w, 1))
			harness.Expect(t, report, api.Done)
			require.Len(t, hook.got(), c.calls)
			for _, event := range hook.got() {
				assert.Equal(t, hook.got()[0].Delivery, event.Delivery)
			}
			if c.warning == "" {
				assert.Empty(t, report.Warnings)
			} else if assert.Len(t, report.Warnings, 1) {
				assert.Contains(t, report.Warnings[0], c.warning)
			}
		})
	}
}

func TestWebhookHearsTheSameDeliveryAgainAfterACrash(t *testing.T) {
	w := newWorld(t)
	hook, sh := receiveWebhook(w), w.Shell()
	hook.mu.Lock()
	command := sh.Start(enrollCommand(t, "--yes")...)
	hook.beforeAnswer = sync.OnceFunc(func() { command.Signal(syscall.SIGKILL) })
	hook.mu.Unlock()
	command.Wait()

	sh.Run("resume", enrollID).Expect(api.ExitOK)
	require.Equal(t, []string{"ended done", "ended done"}, hook.story())
	assert.Equal(t, hook.got()[0].Delivery, hook.got()[1].Delivery)
	assertEnrolled(w, 1)
}

func TestWebhookHearsOfACancelledRun(t *testing.T) {
	w := newWorld(t)
	hook := receiveWebhook(w)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	run := w.Start(enrollment(w, 1))
	run.UntilWaitingFor("commissioning")
	run.Cancel()
	harness.Expect(t, run.Wait(), api.RolledBack)
	// Temporal repeats the run's last turn if the cancelled wait reports just then, and with it the delivery.
	assert.Equal(t, []string{"ended rolled_back"}, slices.Compact(hook.story()))
	assert.Equal(t, hook.got()[0].Delivery, hook.got()[len(hook.got())-1].Delivery)
	run.Record("webhook-cancelled")
}

func TestWebhookThatRefusesAnEventHearsOfTheNext(t *testing.T) {
	w := newWorld(t)
	hook := receiveWebhook(w, http.StatusNotFound)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	in := enrollment(w, 1)
	in.RequireApproval, in.KeepOnFailure = true, true
	run := w.Start(in)
	require.NoError(t, run.Update(api.UpdateApprove, run.UntilWaitingFor("approval").PlanHash))
	harness.Expect(t, run.Wait(), api.Stuck, api.CommissioningFailed)
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, run.Retry(), api.Done)
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
	assert.Equal(t, []string{"waiting_for_approval ", "stuck stuck", "ended done"}, hook.story())
	run.Record("webhook-every-event")
}

func TestWebhookHearsOfAFleetsMachineOnlyWhenItIsStuck(t *testing.T) {
	w := newWorld(t)
	hook := receiveWebhook(w)
	sh := w.Shell().With("SLIPWAY_USER", "ada", "SLIPWAY_SECRET_BMC", rack.BMCPassword)
	w.MAAS.SetFaults(2, maas.Faults{CommissioningFails: true})
	inventory := sh.File("rack.csv", "Name,MAC address,BMC IP\nnode01,"+rack.MAC(1, 0)+",198.18.0.1\nnode02,"+rack.MAC(2, 0)+",198.18.0.2\n")
	fleet := sh.Run("fleet", "enroll", "-f", inventory, "--defaults", example(t, "fleet/defaults.yaml"), "--keep-on-failure", "--yes", "--json").
		Expect(api.ExitStuck).Report()
	sh.Run("abandon", fleet.ID).Expect(api.ExitStuck)

	require.Equal(t, []string{"stuck stuck", "stuck stuck", "ended abandoned"}, hook.story())
	for i, workflow := range []string{api.EnrollMachine, api.RunFleet, api.RunFleet} {
		assert.Equal(t, workflow, hook.got()[i].Workflow)
		assert.Equal(t, "ada", hook.got()[i].StartedBy)
	}
	assert.Len(t, found(sh, "--resource", "node01", "--outcome", "done"), 1)
	w.ScanForSecrets()
}

func TestWebhookSettingsAreCheckedBeforeARunStarts(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	w.Secrets = append(w.Secrets, "planted-in-a-bad-url")
	sh.With("SLIPWAY_WEBHOOK_URL", "hooks.example/planted-in-a-bad-url").Run(enrollCommand(t, "--yes")...).Expect(api.ExitInvalid, "webhook is malformed")
	sh.With("SLIPWAY_CONFIG", sh.File("config.yaml", "webhook: {url: {secret: HOOK}}")).Run(enrollCommand(t, "--yes")...).Expect(api.ExitInvalid, `secret "HOOK" is not set`)
	assert.Empty(t, listed(t, sh))
	w.ScanForSecrets()
}
