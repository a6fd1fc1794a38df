package maas

import (
	"cmp"
	"slices"
	"strings"
)

const (
	ubuntu = "ubuntu"
	custom = "custom"
	noble  = "noble"
	amd64  = "amd64/generic"
)

// image is a boot resource for amd64: one kernel of an Ubuntu release, or an upload.
type image struct {
	os, series, kernel string
	// base is the Ubuntu release that an upload boots with, such as "ubuntu/noble".
	base string
}

func defaultImages() []*image {
	return []*image{
		{os: ubuntu, series: "jammy", kernel: "ga-22.04"}, {os: ubuntu, series: "jammy", kernel: "hwe-22.04"},
		{os: ubuntu, series: noble, kernel: "ga-24.04"}, {os: ubuntu, series: noble, kernel: "hwe-24.04"},
	}
}

func (i *image) name() string { return i.os + "/" + i.series }

func versionOf(kernel string) string {
	_, version, _ := strings.Cut(kernel, "-")
	return version
}

// subarches are the older kernels that this one stands in for.
func (i *image) subarches() string {
	all := strings.Fields("generic hwe-p hwe-q hwe-r hwe-s hwe-t hwe-u hwe-v hwe-w")
	for _, version := range []string{"16.04", "18.04", "20.04", "22.04", "24.04"} {
		if version <= versionOf(i.kernel) {
			all = append(all, "ga-"+version)
		}
	}
	return strings.Join(withTag(all, i.kernel, true), ",")
}

func (s *Server) listImages(*request) (reply, error) {
	type imageJSON struct {
		ID           int    `json:"id"`
		Type         string `json:"type"`
		Name         string `json:"name"`
		Architecture string `json:"architecture"`
		Subarches    string `json:"subarches,omitempty"`
		Base         string `json:"base_image,omitempty"`
		URI          string `json:"resource_uri"`
	}
	return respond(each(s.images, func(i *image) imageJSON {
		id := slices.Index(s.images, i) + 1
		if i.os == custom {
			return imageJSON{id, "Uploaded", i.series, amd64, "", i.base, uri("boot-resources/%d/", id)}
		}
		return imageJSON{id, "Synced", i.name(), "amd64/" + i.kernel, i.subarches(), "", uri("boot-resources/%d/", id)}
	}))
}

// chooseImage takes a series with or without its system, or an Ubuntu version.
func (s *Server) chooseImage(series string) (*image, error) {
	series = cmp.Or(series, s.settings.DefaultSeries)
	chosen := first(s.images, func(i *image) bool {
		short := strings.TrimPrefix(series, i.os+"/")
		return short == i.series || i.os == ubuntu && short == versionOf(i.kernel)
	})
	if chosen == nil {
		names := slices.Compact(sorted(each(s.images, (*image).name)))
		return nil, invalid("distro_series", "'%s' is not a valid distro_series.  It should be one of: %s.", series, quoted(append([]string{""}, names...)))
	}
	return chosen, nil
}

func isKernel(text string) bool {
	parts := strings.Split(text, "-")
	return slices.Contains(parts, "hwe") || slices.Contains(parts, "ga")
}

// chooseKernel ignores a wish that does not look like a kernel.
func (s *Server) chooseKernel(chosen *image, wish, least string) (string, error) {
	release := cmp.Or(chosen.base, chosen.name())
	// "ga" sorts before "hwe".
	newEnough := func(kernel string) bool {
		return !isKernel(least) || versionOf(kernel)+kernel >= versionOf(least)+least
	}
	found := first(s.images, func(i *image) bool {
		return i.name() == release && (i.kernel == wish || !isKernel(wish) && newEnough(i.kernel))
	})
	switch {
	case found == nil && isKernel(wish):
		return "", invalid("hwe_kernel", "%s is not available for %s on %s.", wish, release, amd64)
	case found == nil:
		return "", invalid("hwe_kernel", "%s has no kernels available which meet min_hwe_kernel(%s).", strings.TrimPrefix(release, ubuntu+"/"), least)
	case !newEnough(found.kernel):
		return "", invalid("hwe_kernel", "chosen kernel (%s) is older than minimal kernel required by the machine (%s).", wish, least)
	}
	return found.kernel, nil
}
