package session

import (
	"errors"
	"log/slog"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	temporalerrors "go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/worker/engine"
)

// servedInstead returns `slipway serve` if it has a run's connections, and this program lacks them.
func (w workers) servedInstead(run client.Status) *Endpoints {
	if w.serves || w.checkPins(run, true) == nil {
		return nil
	}
	if serve := Serve.Find(w.Dir); serve != nil && checkPins(run.Pins, nil, serve.Pins, "", true) == nil {
		return serve
	}
	return nil
}

// HandOver makes `slipway serve` carry on with a run, wherever that was started.
func (s *Session) HandOver(run client.Status) error {
	serve := Serve.Find(s.Dir)
	if serve == nil || run.Queue == api.TaskQueue {
		_, err := workers{s}.Ensure(client.Status{Queue: api.TaskQueue}, client.AllWork)
		return err
	}
	return s.handTo(serve, run)
}

func (s *Session) handTo(serve *Endpoints, run client.Status) error {
	credential, err := engine.LoadCredential(s.Dir)
	if err != nil {
		return err
	}
	temporal, err := sdkclient.DialContext(s.ctx, sdkclient.Options{
		HostPort: serve.Address, Namespace: s.Namespace, Identity: userName(s.Settings.Getenv),
		Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)), ConnectionOptions: sdkclient.ConnectionOptions{TLS: credential.TLS()},
	})
	if err != nil {
		return err
	}
	defer temporal.Close()
	handle, err := temporal.UpdateWorkflow(s.ctx, sdkclient.UpdateWorkflowOptions{
		WorkflowID: run.ID, RunID: run.RunID, UpdateName: api.UpdateResume, WaitForStage: sdkclient.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(s.ctx, nil)
	}
	if refusal, refused := errors.AsType[*temporalerrors.ApplicationError](err); refused {
		return api.Errorf(api.InvalidSettings, "%s", refusal.Message())
	}
	return err
}
