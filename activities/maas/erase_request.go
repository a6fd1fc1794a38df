package maas

import (
	"context"
	"net/http"
	"slices"
	"strings"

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
	scripts, err := c.listReleaseScripts(ctx)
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

// withScripts adds the site's own scripts to a release.
func (r request) withScripts(names []string) request {
	if len(names) == 0 {
		return r
	}
	had := slices.DeleteFunc(strings.Split(r.params.Get("scripts"), ","), func(name string) bool { return name == "" || name == "none" })
	return r.with("scripts", strings.Join(append(had, names...), ","))
}

// listReleaseScripts is empty for a MAAS that has no such thing. It is never taken from a cache,
// since a script that was uploaded a moment ago would run too.
func (c *Client) listReleaseScripts(ctx context.Context) ([]script, error) {
	scripts, err := get[[]script](ctx, c, at("scripts").with("type", "release"))
	if _, tooOld := answered(err, http.StatusBadRequest); tooOld {
		return nil, nil
	}
	return slices.DeleteFunc(scripts, func(s script) bool { return s.Type != releaseScripts }), err
}

// requireReleaseScripts checks that MAAS knows each name or tag, and that none would start an erase that no plan shows.
func (c *Client) requireReleaseScripts(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	scripts, err := c.listReleaseScripts(ctx)
	if err != nil {
		return err
	}
	var own, wiping []string
	for _, s := range scripts {
		if s.Name == wipeScript {
			wiping = append(s.Tags, s.Name)
		} else {
			own = append(append(own, s.Name), s.Tags...)
		}
	}
	for _, name := range names {
		if slices.Contains(wiping, name) {
			return api.Errorf(api.InvalidInput, "release_scripts: %s would run MAAS's own %s", name, wipeScript).
				WithHint("name your scripts one by one; to erase the disks, use `slipway machine decommission --erase`")
		}
		if err := requireAmong("release script", name, own); err != nil {
			return err
		}
	}
	return nil
}
