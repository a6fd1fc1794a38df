package maas

import (
	"net/http"
	"slices"
	"strconv"
)

// site is what exists before any machine does.
type site struct {
	network
	// names holds the zones, pools and domains.
	names   map[catalog][]string
	tags    []string
	scripts []*script
	images  []*image
}

func defaultSite() site {
	return site{
		network: defaultNetwork(),
		names:   map[catalog][]string{zones: {"default", "rack1"}, pools: {"default"}, domains: {"maas"}},
		scripts: builtinScripts(),
		images:  defaultImages(),
	}
}

// catalog is a table of plain names.
type catalog struct {
	model, path string
	firstID     int
}

var (
	zones   = catalog{"Zone", "zones", 1}
	pools   = catalog{"ResourcePool", "resourcepool", 0}
	domains = catalog{"Domain", "domains", 0}
)

type namedJSON struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	URI  string `json:"resource_uri"`
}

func (c catalog) render(s *Server, name string) namedJSON {
	id := c.firstID + slices.Index(s.names[c], name)
	if c == zones {
		return namedJSON{id, name, uri("%s/%s/", c.path, name)}
	}
	return namedJSON{id, name, uri("%s/%d/", c.path, id)}
}

func (c catalog) find(s *Server, ref string) (string, bool) {
	for i, name := range s.names[c] {
		if ref == name || c != zones && ref == strconv.Itoa(c.firstID+i) {
			return name, true
		}
	}
	return "", false
}

func (c catalog) list(s *Server, _ *request) (reply, error) {
	return respond(each(s.names[c], func(name string) namedJSON { return c.render(s, name) }))
}

func (c catalog) read(s *Server, r *request) (reply, error) {
	name, ok := c.find(s, r.ids[0])
	if !ok {
		return reply{}, notFound(c.model)
	}
	return respond(c.render(s, name))
}

func (s *Server) version(*request) (reply, error) {
	return respond(struct {
		Version      string   `json:"version"`
		Subversion   string   `json:"subversion"`
		Capabilities []string `json:"capabilities"`
	}{"3.7.3", "", []string{
		"networks-management", "static-ipaddresses", "ipv6-deployment-ubuntu", "devices-management",
		"storage-deployment-ubuntu", "network-deployment-ubuntu", "bridging-interface-ubuntu",
		"bridging-automatic-ubuntu", "authenticate-api",
	}})
}

func (s *Server) whoami(r *request) (reply, error) {
	return respond(struct {
		Name      string `json:"username"`
		Email     string `json:"email"`
		Superuser bool   `json:"is_superuser"`
		Local     bool   `json:"is_local"`
		URI       string `json:"resource_uri"`
	}{r.who.name, r.who.name + "@example.com", r.who.admin, true, uri("users/%s/", r.who.name)})
}

func (s *Server) getConfig(r *request) (reply, error) {
	name, err := r.mandatory("name")
	if err != nil {
		return reply{}, err
	}
	switch name {
	case "maas_name":
		return respond(s.name)
	case "node_timeout":
		return respond(max(1, int(s.settings.NodeTimeout.Minutes())))
	case "enable_disk_erasing_on_release":
		return respond(s.settings.EraseOnRelease)
	case "disk_erase_with_secure_erase":
		return respond(s.settings.SecureErase)
	case "disk_erase_with_quick_erase":
		return respond(s.settings.QuickErase)
	case "default_osystem":
		return respond(s.settings.DefaultOS)
	case "default_distro_series":
		return respond(s.settings.DefaultSeries)
	case "default_min_hwe_kernel":
		return respond(s.settings.DefaultMinKernel)
	case "commissioning_osystem":
		return respond(ubuntu)
	case "commissioning_distro_series":
		return respond(noble)
	case "default_storage_layout":
		return respond(flatLayout)
	default:
		return reply{}, invalid(name, "%s is not a valid config setting.", name)
	}
}

// setConfig takes the settings of an erase only.
func (s *Server) setConfig(r *request) (reply, error) {
	field := map[string]*bool{
		"enable_disk_erasing_on_release": &s.settings.EraseOnRelease,
		"disk_erase_with_secure_erase":   &s.settings.SecureErase,
		"disk_erase_with_quick_erase":    &s.settings.QuickErase,
	}[r.get("name")]
	if field == nil {
		return reply{}, invalid(r.get("name"), "%s is not a valid config setting.", r.get("name"))
	}
	*field = r.flag("value")
	return reply{status: http.StatusOK, body: "OK"}, nil
}

func serverError(format string, args ...any) error {
	return refuse(http.StatusInternalServerError, format, args...)
}
