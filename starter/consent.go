package starter

import (
	"bufio"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
)

// consent is what a command does when its run waits for approval.
type consent int

const (
	consentMissing consent = iota
	consentAsked
	consentGiven
	// consentElsewhere leaves it to `slipway approve`.
	consentElsewhere
)

func (a *app) interactive() bool { return view.IsTerminal(a.Stdin) && view.IsTerminal(a.Stderr) }

// consentBy is the consent of a command that starts no run.
func (a *app) consentBy(yes bool) consent {
	switch {
	case yes:
		return consentGiven
	case a.interactive():
		return consentAsked
	default:
		return consentMissing
	}
}

// confirm asks at the terminal.
func (a *app) confirm() <-chan bool {
	a.err.Prompt("Go ahead? [y/N] ")
	answers := make(chan bool, 1)
	go func() {
		answer, _ := bufio.NewReader(a.Stdin).ReadString('\n')
		answer = strings.ToLower(strings.TrimSpace(answer))
		answers <- answer == "y" || answer == "yes"
	}()
	return answers
}

func errNobodyToAsk() *api.Error {
	return api.Errorf(api.InvalidInput, "there is no terminal to ask for approval at")
}
