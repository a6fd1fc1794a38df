package starter

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// dryRunLimit closes a dry run whose command was killed. It has nothing to undo, and nobody will resume it.
const dryRunLimit = 30 * time.Minute

// launch starts a run, or attaches to the open run of the same request, and follows it.
func (a *app) launch(ctx context.Context, w run.Workflow, in api.Input, how launch) error {
	options := in.Common()
	options.DryRun = options.DryRun || how.check
	a.about.ID = api.RunID(in)
	following := following{check: how.check, detach: how.detach, report: how.report}
	switch {
	case options.DryRun && how.detach:
		return api.Errorf(api.InvalidInput, "a dry run cannot be detached; remove --detach")
	case options.DryRun:
	case options.RequireApproval && (how.yes || how.detach):
		following.consent = consentElsewhere
	case how.yes:
		following.consent = consentGiven
	case a.interactive() && how.file != "-":
		following.consent = consentAsked
	default:
		return errNobodyToAsk()
	}
	return a.connected(ctx, connection{}, func(ctx context.Context, s *session) error {
		pins, err := s.pinsFor(w, in, how.detach)
		if err != nil {
			return err
		}
		digest, err := s.digest(in, pins)
		if err != nil {
			return err
		}
		if err := s.sealPlain(in); err != nil {
			return err
		}
		options.RequireApproval = options.RequireApproval || following.consent == consentAsked
		request := client.StartWorkflowOptions{
			TaskQueue:     api.TaskQueue,
			Memo:          map[string]any{api.MemoRequest: digest, api.MemoPins: pins, api.MemoStartedBy: s.who()},
			StaticSummary: text.Markdown(text.Clip(w.Name+" "+in.Subject(), 90)),

			WorkflowExecutionErrorWhenAlreadyStarted: true,
		}
		if s.member != nil && !how.detach {
			request.TaskQueue = api.TaskQueue + "-" + strings.ToLower(rand.Text())
		}
		found, err := s.startOrAttach(ctx, in, request, digest)
		if err != nil {
			return err
		}
		if !how.detach || found.queue == api.TaskQueue {
			if err := s.workOn(ctx, found, true); err != nil {
				return err
			}
		}
		return s.follow(ctx, found, following)
	})
}

func errNobodyToAsk() error {
	return api.Errorf(api.InvalidInput, "there is no terminal to ask for approval at").
		WithHint("pass --yes to go ahead without asking, or --dry-run to see the plan")
}

// pinsFor returns this shell's pins. If another worker does the work, the shell need have none, and the run takes that worker's.
func (s *session) pinsFor(w run.Workflow, in api.Input, detach bool) (api.Pins, error) {
	serving, name := findServe(s.dir), in.Common().ConnectionName()
	if detach && s.member != nil && serving == nil {
		return nil, api.Errorf(api.InvalidSettings, "--detach hands the run to `slipway serve`, which is not running").
			WithHint("start `slipway serve` with this state directory, or remove --detach")
	}
	mentioned := slices.ContainsFunc(w.Systems(in), func(system string) bool {
		key := api.PinKey(system, name)
		return s.Connections.Open[key] != nil || s.Connections.Broken[key] != nil
	})
	pins, err := s.Connections.Searched(w.Searches(in))
	if err == nil && (mentioned || !detach && s.member != nil) {
		var needed api.Pins
		needed, err = s.Connections.Pins(w.Systems(in), name)
		maps.Copy(pins, needed)
	}
	if err == nil && detach && serving != nil {
		err = checkPins(pins, serving.Pins, "`slipway serve`", true)
	}
	return pins, err
}

// digest identifies a request with its secrets, which sealing would make different each time.
func (s *session) digest(in api.Input, pins api.Pins) (string, error) {
	key, err := s.settings.DigestKey()
	if err != nil {
		return "", err
	}
	if fleet, ok := in.(*api.FleetInput); ok {
		in = fleet.Request()
	}
	mac := hmac.New(sha256.New, key)
	// How long to wait is not part of what is asked.
	options := *in.Common()
	in.Common().Timeout, in.Common().WaitForLock = 0, 0
	defer func() { *in.Common() = options }()
	for _, field := range input.Secrets(in) {
		if plain, ok := field.Secret.Plain(); ok {
			defer func(secret api.Secret) { *field.Secret = secret }(*field.Secret)
			*field.Secret = api.Secret{Sealed: plain}
		}
	}
	err = json.NewEncoder(mac).Encode(struct {
		Input api.Input
		Pins  api.Pins
	}{in, pins})
	return hex.EncodeToString(mac.Sum(nil)), err
}

func (s *session) sealPlain(in api.Input) (err error) {
	for _, field := range input.Secrets(in) {
		if plain, ok := field.Secret.Plain(); ok {
			if *field.Secret, err = s.Vault.Seal(plain); err != nil {
				return err
			}
		}
	}
	return nil
}

// startOrAttach gives a run its usual ID if that is free. If another request
// has it, the run gets a longer one, and its locks decide whether it is busy.
func (s *session) startOrAttach(ctx context.Context, in api.Input, request client.StartWorkflowOptions, digest string) (*observation, error) {
	ids := []string{api.RunID(in), api.RunID(in) + "@" + digest[:8]}
	if in.Common().DryRun {
		ids = []string{"plan/" + api.RunID(in) + "@" + strings.ToLower(rand.Text()[:8])}
		request.WorkflowExecutionTimeout = dryRunLimit
	}
	for {
		request.ID = ""
		for _, id := range ids {
			found, err := s.observe(ctx, id, "")
			switch open := err == nil && found.open; {
			case err != nil && !api.IsType(err, api.NotFound):
				return nil, err
			case open && found.request == digest:
				s.own(ctx, found)
				s.err.Note("This request is already open as run %s; carrying on with it.", id)
				return found, nil
			case !open && request.ID == "":
				request.ID = id
			}
		}
		if request.ID == "" {
			return nil, api.Errorf(api.ResourceBusy, "runs %s are open with other requests", strings.Join(ids, " and "))
		}
		if fleet, ok := in.(*api.FleetInput); ok {
			if err := s.prepareFleet(ctx, fleet, &request); err != nil {
				return nil, err
			}
		}
		runID, err := s.start(ctx, request, in)
		if err == nil {
			return s.observe(ctx, request.ID, runID)
		}
		if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return nil, fmt.Errorf("start the run: %w", err)
		}
	}
}
