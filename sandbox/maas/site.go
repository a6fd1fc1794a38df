package maas

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// site is what exists before any machine does.
type site struct {
	network
	// names holds the zones, pools and domains.
	names   map[catalog][]string
	tags    []string
	scripts []*script
}

func defaultSite() site {
	return site{
		network: defaultNetwork(),
		names:   map[catalog][]string{zones: {"default", "rack1"}, pools: {"default"}, domains: {"maas"}},
		scripts: builtinScripts(),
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
		return respond("sandbox")
	case "node_timeout":
		return respond(max(1, int(s.settings.NodeTimeout.Minutes())))
	case "enable_disk_erasing_on_release":
		return respond(s.settings.EraseOnRelease)
	case "disk_erase_with_secure_erase":
		return respond(s.settings.SecureErase)
	case "disk_erase_with_quick_erase":
		return respond(s.settings.QuickErase)
	case "default_osystem", "commissioning_osystem":
		return respond(defaultOS)
	case "default_distro_series", "commissioning_distro_series":
		return respond(defaultSeries)
	case "default_storage_layout":
		return respond(flatLayout)
	default:
		return reply{}, invalid(name, "%s is not a valid config setting.", name)
	}
}

const (
	defaultOS     = "ubuntu"
	defaultSeries = "noble"
	amd64         = "amd64/generic"
)

// image is a synced kernel of an Ubuntu release. All are for amd64.
type image struct{ series, kernel string }

var images = []*image{{"jammy", "ga-22.04"}, {"jammy", "hwe-22.04"}, {"noble", "ga-24.04"}, {"noble", "hwe-24.04"}}

func (s *Server) listImages(*request) (reply, error) {
	type imageJSON struct {
		ID           int    `json:"id"`
		Type         string `json:"type"`
		Name         string `json:"name"`
		Architecture string `json:"architecture"`
		Subarches    string `json:"subarches"`
		URI          string `json:"resource_uri"`
	}
	return respond(each(images, func(i *image) imageJSON {
		id := slices.Index(images, i) + 1
		return imageJSON{id, "Synced", defaultOS + "/" + i.series, "amd64/" + i.kernel, "generic," + i.kernel, uri("boot-resources/%d/", id)}
	}))
}

// chooseImage takes a series with or without its "ubuntu/".
func chooseImage(series, kernel string) (*image, error) {
	short := strings.TrimPrefix(cmp.Or(series, defaultSeries), defaultOS+"/")
	kernels := where(images, func(i *image) bool { return i.series == short })
	if len(kernels) == 0 {
		return nil, invalid("distro_series",
			"'%s' is not a valid distro_series.  It should be one of: '', 'ubuntu/jammy', 'ubuntu/noble'.", series)
	}
	if i := first(kernels, func(i *image) bool { return kernel == "" || i.kernel == kernel }); i != nil {
		return i, nil
	}
	return nil, invalid("hwe_kernel", "%s is not available for %s/%s on %s.", kernel, defaultOS, short, amd64)
}

func serverError(format string, args ...any) error {
	return refuse(http.StatusInternalServerError, format, args...)
}
