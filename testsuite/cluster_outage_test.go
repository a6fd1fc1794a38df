package testsuite_test

import (
	"fmt"
	"os"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// frontOf has a front end answer one kind of call from an activity on. The result ends that, once it has answered often.
func (w talosWorld) frontOf(name, from string, fate wire.Fate) (outlast func(check func())) {
	var begun atomic.Bool
	var calls atomic.Int32
	w.before(from, func() { begun.Store(true) })
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		if call.Name != name || !begun.Load() {
			return wire.Deliver
		}
		calls.Add(1)
		return fate
	})
	return func(check func()) {
		harness.Eventually(w.T, "the front end has answered often", func() bool { return calls.Load() > 9 })
		check()
		w.Tap.Decide(nil)
	}
}

func TestKubernetesFrontEndIsNeverBelieved(t *testing.T) {
	for _, fate := range wire.FrontEnds {
		for verdict, at := range map[string]struct{ call, from string }{
			"no pods":              {"GET pods", "KubeDrain"},
			"pod gone":             {"POST pods/{name}/eviction", "KubeDrain"},
			"no attachments":       {"GET volumeattachments", "KubeDrain"},
			"no Longhorn":          {"GET longhorn.io", "KubeCordon"},
			"Node gone in a drain": {"GET nodes/{name}", "KubeDrain"},
		} {
			t.Run(fmt.Sprint(fate, " for ", verdict), func(t *testing.T) {
				w := newTalosWorld(t)
				outlast := w.frontOf(at.call, at.from, fate)
				run := w.Start(scaleDownOf("w-1"))
				outlast(func() { assert.Zero(t, w.Talos.Machine("w-1").Resets) })
				harness.Expect(t, run.Wait(), api.Done)
				assert.Equal(t, []string{"default/web-a"}, w.Kube.Evictions())
				w.assertRemoved("w-1")
			})
		}
		for _, call := range []string{"GET nodes/{name}", "DELETE nodes/{name}"} {
			t.Run(fmt.Sprint(fate, " for Node gone at ", call), func(t *testing.T) {
				w := newTalosWorld(t)
				outlast := w.frontOf(call, "KubeDeleteNode", fate)
				run := w.Start(scaleDownOf("w-1"))
				outlast(func() { run.UntilWaitingFor("Kubernetes to answer again") })
				harness.Expect(t, run.Wait(), api.Done)
				w.assertRemoved("w-1")
			})
		}
		for _, call := range []string{"GET nodes/{name}", "PATCH nodes/{name}"} {
			t.Run(fmt.Sprint(fate, " for uncordoned at ", call), func(t *testing.T) {
				w := newTalosWorld(t)
				w.holdDrain("w-1")
				outlast := w.frontOf(call, "KubeUncordon", fate)
				run := w.Start(scaleDownOf("w-1"))
				run.UntilWaitingFor("to drain")
				run.Cancel()
				outlast(func() { run.UntilWaitingFor("Kubernetes to answer again") })
				harness.Expect(t, run.Wait(), api.RolledBack, api.Cancelled)
				w.assertServing("w-1")
			})
		}
		t.Run(fmt.Sprint(fate, " for no Nodes"), func(t *testing.T) {
			w := newClustersWorld(t)
			w.frontOf("GET nodes", "KubeSurvey", fate)
			in := scaleDownOf("w-1")
			in.MissingOK = true
			w.assertRefused(in, api.SystemUnavailable)
			w.assertRefused(&api.DecommissionInput{Machine: "w-1", AllowDeployed: true}, api.SystemUnavailable)
			w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.SystemUnavailable, "allow_dead")
		})
	}
}

func TestKubernetesUncordonIsReadBack(t *testing.T) {
	w := newTalosWorld(t)
	w.holdDrain("w-1")
	w.Kube.PinCordons(true)
	run := w.Start(scaleDownBriefly("w-1"))
	report := run.Wait()
	harness.Expect(t, report, api.Stuck)
	assert.Contains(t, report.Error.Message, "still cordoned")
	harness.Expect(t, run.Retry(), api.Stuck)
	w.Kube.PinCordons(false)
	harness.Expect(t, run.Retry(), api.RolledBack, api.TimedOut)
	w.assertServing("w-1")
}

func TestKubernetesTakesAnOIDCKubeconfig(t *testing.T) {
	w := newTalosWorld(t)
	plain, err := os.ReadFile(w.Env["KUBECONFIG"])
	require.NoError(t, err)
	w.useFile("KUBECONFIG", regexp.MustCompile(`token: \w+`).ReplaceAll(plain,
		[]byte("auth-provider: {name: oidc, config: {client-id: slipway, idp-issuer-url: 'https://127.0.0.1:1', id-token: "+w.Kube.IDToken()+"}}")))
	w.Secrets = append(w.Secrets, w.Kube.IDToken())
	harness.Expect(t, w.Run(scaleDownOf("w-1")), api.Done)
	w.assertRemoved("w-1")
}
