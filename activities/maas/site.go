package maas

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// siteTTL is how long a lookup that is the same for every machine is reused.
const siteTTL = time.Minute

// siteCache keeps replies about the site, so that a fleet does not ask for them once a machine.
type siteCache struct {
	// asking lets a fleet that starts all at once ask only once.
	asking  singleflight.Group
	mu      sync.Mutex
	replies map[string]siteReply
}

type siteReply struct {
	// value is of the type that its key names. Those who use it must not change it.
	value any
	at    time.Time
}

// lookup passes a site-wide reply to use. A kept reply is never the ground for
// an error: if use fails on one, MAAS is asked again.
func lookup[T any](ctx context.Context, c *Client, r request, use func(T) error) error {
	return lookupAs(ctx, c, r, "", whole[T], use)
}

func whole[T any](reply T) T { return reply }

// lookupAs is lookup that keeps, under a name, only what reduce makes of the reply.
func lookupAs[Reply, T any](ctx context.Context, c *Client, r request, name string, reduce func(Reply) T, use func(T) error) error {
	key := reflect.TypeFor[T]().String() + name + r.String() + r.params.Encode()
	c.site.mu.Lock()
	kept := c.site.replies[key]
	c.site.mu.Unlock()
	cached, usable := kept.value.(T)
	usable = usable && time.Since(kept.at) < siteTTL
	if b := batchOf(ctx); b != nil && kept.at.Before(b.since) {
		usable = false
	}
	if usable && use(cached) == nil {
		return nil
	}
	body, err := c.askSite(ctx, r, key, !usable)
	if err != nil {
		return err
	}
	var reply Reply
	if err := json.Unmarshal(body, &reply); err != nil {
		return api.Errorf(api.RequestRejected, "MAAS's answer to %s is not understood: %v", r, err)
	}
	// Only what T holds is kept: a whole reply can be large, and can have passwords in it.
	fresh := reduce(reply)
	c.site.mu.Lock()
	if c.site.replies == nil {
		c.site.replies = map[string]siteReply{}
	}
	c.site.replies[key] = siteReply{value: fresh, at: time.Now()}
	c.site.mu.Unlock()
	return use(fresh)
}

// census is lookup for a reply about every machine. That changes too often for
// a run of its own to reuse, but a fleet has checked its rows against each other.
func census[T any](ctx context.Context, c *Client, r request, use func(T) error) error {
	return censusAs(ctx, c, r, "", whole[T], use)
}

// censusAs is to census what lookupAs is to lookup.
func censusAs[Reply, T any](ctx context.Context, c *Client, r request, name string, reduce func(Reply) T, use func(T) error) error {
	if task.ScopeOf(ctx).InFleet {
		return lookupAs(ctx, c, r, name, reduce, use)
	}
	reply, err := get[Reply](ctx, c, r)
	if err != nil {
		return err
	}
	return use(reduce(reply))
}

// setting returns one of the site's settings, which a fleet reuses.
func setting[T string | bool](ctx context.Context, c *Client, name string) (value T, err error) {
	err = census(ctx, c, at("maas").do("get_config").with("name", name), func(v T) error {
		value = v
		return nil
	})
	return value, err
}

// askSite may share another activity's request, but never its failure, which could be only that activity's cancellation.
func (c *Client) askSite(ctx context.Context, r request, key string, share bool) (json.RawMessage, error) {
	ask := func() (json.RawMessage, error) { return exchange[json.RawMessage](ctx, c, http.MethodGet, r) }
	if !share {
		return ask()
	}
	own := false
	body, err, _ := c.site.asking.Do(key, func() (any, error) {
		own = true
		return ask()
	})
	if err != nil && !own {
		return ask()
	}
	return body.(json.RawMessage), err
}

// requireAdmin returns the key's user. MAAS silently drops a non-administrator's marker, zone and pool.
func (c *Client) requireAdmin(ctx context.Context) (username string, err error) {
	type user struct {
		Username  string `json:"username"`
		Superuser bool   `json:"is_superuser"`
	}
	err = lookup(ctx, c, at("users").do("whoami"), func(u user) error {
		if username = u.Username; !u.Superuser {
			return api.Errorf(api.PermissionDenied, "the API key belongs to %s, who is not a MAAS administrator", u.Username).
				WithHint("use an administrator's key")
		}
		return nil
	})
	return username, err
}

// Site reads the name that MAAS gives itself. Its API has no better identity: two sites of one name only share locks.
var Site = task.Read(Tasks, "MAASNameSite", "Ask MAAS for its name", func(c *Client, ctx context.Context, _ task.None) (string, error) {
	return setting[string](ctx, c, "maas_name")
})

// named is anything of which slipway needs only the name.
type named struct {
	Name string `json:"name"`
}

// requireName checks that a zone, pool or domain exists, if one is named.
func (c *Client) requireName(ctx context.Context, field, collection, name string) error {
	if name == "" {
		return nil
	}
	return lookup(ctx, c, at(collection), func(items []named) error {
		var names []string
		for _, item := range items {
			names = append(names, item.Name)
		}
		return requireAmong(field, name, names)
	})
}

// requirePlace checks the key, and that MAAS has the zone and the pool, either of which may be empty.
func (c *Client) requirePlace(ctx context.Context, zone, pool string) error {
	if _, err := c.requireAdmin(ctx); err != nil {
		return err
	}
	if err := c.requireName(ctx, "zone", "zones", zone); err != nil {
		return err
	}
	return c.requireName(ctx, "pool", "resourcepools", pool)
}

func requireAmong(what, name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	return api.Errorf(api.NotFound, "MAAS has no %s %q; %s", what, name, text.Suggest(name, known))
}

type script struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
	Type int      `json:"type"`
}

// requireScripts checks that MAAS knows each script or script tag.
func (c *Client) requireScripts(ctx context.Context, options api.Commissioning) error {
	if len(options.Scripts)+len(options.Tests) == 0 {
		return nil
	}
	return lookup(ctx, c, at("scripts"), func(scripts []script) error {
		known := map[int][]string{testingScripts: {"none"}}
		for _, s := range scripts {
			known[s.Type] = append(append(known[s.Type], s.Name), s.Tags...)
		}
		for _, name := range options.Scripts {
			if err := requireAmong("commissioning script", name, known[commissioningScripts]); err != nil {
				return err
			}
		}
		for _, name := range options.Tests {
			if err := requireAmong("testing script", name, known[testingScripts]); err != nil {
				return err
			}
		}
		return nil
	})
}
