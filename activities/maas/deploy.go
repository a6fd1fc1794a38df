package maas

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that install an operating system.
var (
	// Deploy allocates a machine and starts one deployment, however often it is repeated.
	Deploy = task.Change(Tasks, "MAASDeploy", "Start the deployment", (*Client).deploy)
	// AwaitDeployed waits until the deployment has ended well.
	AwaitDeployed = task.Wait(Tasks, "MAASAwaitDeployed", (*Client).awaitDeployed)
)

// Deployment is the input of Deploy.
type Deployment struct {
	SystemID string `json:"system_id"`
	api.Deploy
}

func (c *Client) deploy(ctx context.Context, in Deployment) (task.None, error) {
	userData, err := task.Reveal(ctx, in.UserData)
	if err != nil {
		return task.None{}, err
	}
	m, err := c.mustRead(ctx, in.SystemID)
	if err != nil {
		return task.None{}, err
	}
	if m.Status == Ready {
		err = c.allocate(ctx, in.SystemID)
	} else {
		var ours bool
		switch ours, err = c.allocatedByUs(ctx, in.SystemID); {
		case err != nil:
		case !ours || !m.Status.In(Allocated, Deploying, Deployed, FailedDeployment):
			err = errTaken(m.Row, "deploy it")
		case m.Status != Allocated:
			return task.None{}, nil
		}
	}
	if err != nil {
		return task.None{}, err
	}
	start := at("machines", in.SystemID).do("deploy").with("agent_name", agent(ctx)).
		withAny("distro_series", in.DistroSeries).withAny("hwe_kernel", in.HWEKernel).withAny("user_data", encodeUserData(ctx, userData))
	if in.Ephemeral {
		start = start.with("ephemeral_deploy", "true")
	}
	if in.EnableHWSync {
		start = start.with("enable_hw_sync", "true")
	}
	_, err = c.send(ctx, http.MethodPost, start)
	return task.None{}, againOnConflict(err)
}

// encodeUserData leaves alone what is in base64 already, as Terraform's users have it.
// No user data in clear is that: each kind begins with a character that base64 lacks.
func encodeUserData(ctx context.Context, userData string) string {
	const gzipMagic = "\x1f\x8b"
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(userData), "")); err == nil &&
		(utf8.Valid(decoded) || strings.HasPrefix(string(decoded), gzipMagic)) {
		userData = string(decoded)
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(userData))
	task.Hide(ctx, userData, encoded)
	return encoded
}

func (c *Client) awaitDeployed(ctx context.Context, systemID string) (Row, error) {
	m, err := c.awaitLeaving(ctx, systemID, Deploying)
	switch {
	case err != nil || m.Status == Deployed:
		return m.Row, err
	case m.Status.In(FailedDeployment, Allocated):
		return m.Row, api.Errorf(api.DeployFailed, "%s ended in status %s: %s", m.Hostname, m.StatusName, c.reason(ctx, m)).
			WithHint("MAAS has the installation log; retry releases the machine and deploys it again")
	default:
		return m.Row, errTaken(m.Row, "go on")
	}
}
