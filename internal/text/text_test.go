package text_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/internal/text"
)

func TestTextStaysText(t *testing.T) {
	assert.Equal(t, `a b\x1b[2J\r\u009b\u202eé`, text.Line("a\nb\x1b[2J\r\u009b\u202eé"))
	assert.Equal(t, `\!\[x\](y) \<b\> \*`, text.Markdown("![x](y) <b> *"))

	for _, word := range []string{"plain/word", "", "it's $(two) words", "a\nb"} {
		echoed, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+text.Shell(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, word, string(echoed))
	}
}

func TestShellQuotesOnlyWhatAPromptWouldChange(t *testing.T) {
	for _, word := range []string{"enroll-machine/node01@0a1b", "scale-down-cluster/cp-3+w-3", "job:web,db", "hostname=Name"} {
		assert.Equal(t, word, text.Shell(word))
	}
	for _, word := range []string{"BMC IP", "a!b", "status!=old", "~", "*", "{a,b}"} {
		assert.Equal(t, "'"+word+"'", text.Shell(word))
	}
}

func TestSuggest(t *testing.T) {
	known := []string{"hostname", "pxe_mac_address", "zone"}
	assert.Equal(t, `did you mean "hostname"?`, text.Suggest("hotsname", known))
	assert.Equal(t, `did you mean "pxe_mac_address"?`, text.Suggest("mac", known))
	assert.Equal(t, "choose from zone, hostname, pxe_mac_address", text.Suggest("colour", known))
}
