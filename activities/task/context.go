package task

import (
	"context"
	"fmt"

	"github.com/slipway-dev/slipway/api"
)

type attemptKey struct{}

func current(ctx context.Context) *attempt { return ctx.Value(attemptKey{}).(*attempt) }

// Standalone returns a context in which a client works outside any activity,
// as it does for `slipway doctor`. Pass its errors through Report.
func Standalone(ctx context.Context, env *Env) context.Context {
	return context.WithValue(ctx, attemptKey{}, &attempt{env: env, number: 1})
}

// ScopeOf returns the scope of the running activity.
func ScopeOf(ctx context.Context) Scope { return current(ctx).scope }

// TimingOf returns the worker's timing.
func TimingOf(ctx context.Context) Timing { return current(ctx).env.Timing }

// SnapshotDir returns where the worker saves etcd snapshots, or "".
func SnapshotDir(ctx context.Context) string { return current(ctx).env.SnapshotDir }

// Attempt counts the executions of the running activity, from 1. It does not say whether one sent anything; MayHaveSent does.
func Attempt(ctx context.Context) int { return current(ctx).number }

// Reveal returns a secret's value, and hides it from this activity's errors.
func Reveal(ctx context.Context, secret api.Secret) (string, error) {
	value, err := current(ctx).env.Vault.Reveal(secret)
	Hide(ctx, value)
	return value, err
}

// SameSecret reports whether two secrets have one value. It is false if either cannot be read.
func SameSecret(ctx context.Context, a, b api.Secret) bool {
	vault := current(ctx).env.Vault
	first, firstErr := vault.Reveal(a)
	second, secondErr := vault.Reveal(b)
	return firstErr == nil && secondErr == nil && first == second
}

// Seal makes a value safe to return from an activity.
func Seal(ctx context.Context, value string) (api.Secret, error) {
	return current(ctx).env.Vault.Seal(value)
}

// Hide keeps values that were read from a system out of this activity's errors.
func Hide(ctx context.Context, values ...string) { current(ctx).redactor.Hide(values...) }

// Redact removes every secret that the activity has met from a text that is all a system's.
func Redact(ctx context.Context, said string) string { return current(ctx).redactor.Redact(said) }

// Screen is Redact for slipway's own text, which may quote what was passed to Hear.
// Errors, warnings and sightings get this unasked; free text in a result needs the call.
func Screen(ctx context.Context, own string) string { return current(ctx).redactor.Screen(own) }

// Warn adds a warning to the run's report, if the activity succeeds.
func Warn(ctx context.Context, format string, args ...any) {
	a := current(ctx)
	a.warnings = append(a.warnings, a.redactor.Screen(fmt.Sprintf(format, args...)))
}
