package maas

import (
	"context"
	"net/http"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

const (
	wipeScript = "wipe-disks"
	// releaseScripts is MAAS's number for that type of script.
	releaseScripts = 3
)

// siteErases reports whether the site forces an erase on every release. It is never taken from a cache.
func (c *Client) siteErases(ctx context.Context) (bool, error) {
	return get[bool](ctx, c, at("maas").do("get_config").with("name", "enable_disk_erasing_on_release"))
}

// planErase is siteErases, with a word about what that does to the erase that was asked for.
func (c *Client) planErase(ctx context.Context, asked api.Erase) (bool, error) {
	forced, err := c.siteErases(ctx)
	if forced && (asked == api.EraseFull || asked == api.EraseSecure) {
		task.Warn(ctx, "this site forces its own erase: secure on a drive that can, and quick on any other, in which case the run stops and keeps the record")
	}
	return forced, err
}

// secondName returns a name for a release's scripts that adds none to the wipe script.
// MAAS keeps that script's output only if it is given two names. It is "" for a MAAS without release scripts.
func (c *Client) secondName(ctx context.Context) (name string, err error) {
	// Never from a cache: a script that was uploaded a moment ago would run too.
	scripts, err := get[[]script](ctx, c, at("scripts").with("type", "release"))
	if _, tooOld := answered(err, http.StatusBadRequest); tooOld {
		return "", nil
	}
	scripts = slices.DeleteFunc(scripts, func(s script) bool { return s.Type != releaseScripts })
	i := slices.IndexFunc(scripts, func(s script) bool { return s.Name == wipeScript })
	if i < 0 {
		return "", err
	}
	tags, others := scripts[i].Tags, slices.Delete(slices.Clone(scripts), i, i+1)
	for _, tag := range slices.Concat([]string{"wipe"}, tags) {
		shared := slices.ContainsFunc(others, func(s script) bool { return s.Name == tag || slices.Contains(s.Tags, tag) })
		if !shared && slices.Contains(tags, tag) {
			return tag, nil
		}
	}
	return "none", nil
}

// withErase adds an erase to a release.
func (r request) withErase(erase api.Erase, secondName string) request {
	switch erase {
	case api.EraseNone:
		return r.with("erase", "false").withAny("scripts", secondName)
	case api.EraseQuick:
		r = r.with("quick_erase", "true")
	case api.EraseSecure:
		// With quick_erase as well, it would fall back on that and not on zeros.
		r = r.with("secure_erase", "true")
	default:
		if secondName != "" {
			// erase=true alone would give the script both its flags, which MAAS passes on even when they are false. Only a script with neither writes zeros.
			return r.with("scripts", wipeScript+","+secondName)
		}
	}
	return r.with("erase", "true").withAny("scripts", secondName)
}
