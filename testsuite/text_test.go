package testsuite_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const (
	// markup would be an image, links, a formula and a mention, if it did not stay text.
	markup = `![x](/favicon.ico) <a href="/">here</a> http://127.0.0.1/x **bold** $a$ <!channel> @all --yes 10.0.0.0/24`
	// controls would clear a terminal, retitle it, and turn its text around.
	controls = "\x1b[2J\x1b]0;title\a\r\u009b2J\u202e\x7f"
)

// stickWithWords leaves the example stuck on an error in MAAS's words.
func stickWithWords(w *harness.World, sh *harness.Shell, words string) {
	w.MAAS.AnswerNext("POST machines/{id}/ commission", maas.Answer{Status: http.StatusBadRequest, Body: words})
	sh.Run(enrollCommand(w.T, "--yes", "--keep-on-failure", "--detach")...).Expect(0)
	untilOutcome(sh, enrollID, api.Stuck)
}

func TestTextNeverSteersATerminal(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			w := newWorld(t)
			hook := receiveWebhook(w)
			sh := w.Shell().With("SLIPWAY_USER", "ada"+controls)
			serve, _ := startObserved(sh, "--log-format", format)
			stickWithWords(w, sh, "said "+controls+markup)
			assert.Contains(t, sh.Run("status", enrollID, "--json").Report().Error.Message, controls+markup, "a program gets the words as they were")

			shown := map[string]string{"the webhook's text": hook.got()[0].Text}
			for _, command := range []string{"status " + enrollID, "status --json " + enrollID, "list", "list --json", "resume " + enrollID, "status " + controls} {
				result := sh.Run(strings.Split(command, " ")...)
				shown[command] = result.Stdout + result.Stderr
			}
			shown["the log"] = serve.Signal(syscall.SIGTERM).Wait().Stderr
			for where, words := range shown {
				assert.Contains(t, words, "2J", where)
				assert.False(t, strings.ContainsFunc(words, func(r rune) bool {
					return r != '\n' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
				}), "%q: %q", where, words)
			}
			for _, live := range []string{"<!channel>", "@all", "]("} {
				assert.NotContains(t, hook.got()[0].Text, live)
			}
		})
	}
}
