package maas

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/juju/gomaasapi/v2"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
)

// HasUserData takes a system ID, and reports whether MAAS stores user data for that deployed machine.
var HasUserData = task.Read(Tasks, "MAASHasUserData", "Look for the machine's user data", func(c *Client, ctx context.Context, systemID string) (bool, error) {
	stored, err := c.storedUserData(ctx, systemID)
	return len(stored) > 0, err
})

// maxUserData is far above what MAAS's own server takes.
const maxUserData = 64 << 20

// storedUserData asks the metadata service with the machine's own token, since the API has no call for it. Only for a Deployed
// machine: a Deploying one is marked as deployed by this very request.
func (c *Client) storedUserData(ctx context.Context, systemID string) ([]byte, error) {
	token, err := get[*struct {
		Consumer string `json:"consumer_key"`
		Key      string `json:"token_key"`
		Secret   string `json:"token_secret"`
	}](ctx, c, at("machines", systemID).do("get_token"))
	if err != nil {
		return nil, err
	}
	if token == nil {
		return nil, errUserDataUnread(systemID, "MAAS has no token for it")
	}
	task.Hide(ctx, token.Key, token.Secret)
	if err := c.limiter.Wait(ctx); err != nil {
		return nil, task.Again(err)
	}
	call, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	asking, err := http.NewRequestWithContext(call, http.MethodGet, c.url+"/metadata/latest/user-data", nil)
	if err != nil {
		return nil, err
	}
	signer, err := gomaasapi.NewPlainTestOAuthSigner(&gomaasapi.OAuthToken{ConsumerKey: token.Consumer, TokenKey: token.Key, TokenSecret: token.Secret}, "MAAS API")
	if err == nil {
		err = signer.OAuthSign(asking)
	}
	if err != nil {
		return nil, err
	}
	reply, err := front.Screen(c.transport, isMetadata).RoundTrip(asking)
	if err != nil {
		return nil, c.classifySilence(at("metadata", "user-data"), err)
	}
	defer func() { _ = reply.Body.Close() }()
	switch {
	case reply.StatusCode == http.StatusNotFound:
		return nil, nil
	case reply.StatusCode != http.StatusOK || reply.Header.Get("Content-Type") != "application/octet-stream":
		// A token that MAAS does not take gets the plain text that is meant for enlisting a new machine.
		return nil, errUserDataUnread(systemID, "its metadata service did not take the machine's token")
	}
	stored, err := io.ReadAll(io.LimitReader(reply.Body, maxUserData))
	if err != nil {
		return nil, task.Again(err)
	}
	task.Hide(ctx, string(stored))
	return stored, nil
}

// isMetadata reports whether a reply is the metadata service's. It says that there is no user data with an empty page,
// where a proxy that has no route gives a 404 with words in it, or with no type.
func isMetadata(r front.Reply) bool {
	if r.StatusCode == http.StatusNotFound {
		return r.Words == "" && strings.HasPrefix(r.Header.Get("Content-Type"), "text/html")
	}
	return r.Header.Get("Content-Type") == "application/octet-stream" || !r.Page() && r.StatusCode < http.StatusInternalServerError
}

func errUserDataUnread(systemID, why string) error {
	return api.Errorf(api.RequestRejected, "the user data of %s cannot be read, and so could not be kept: %s", systemID, why).
		WithHint("restart the machine with a task, or by hand under hold")
}
