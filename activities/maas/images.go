package maas

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// image is one of MAAS's boot resources. Ubuntu has one for each kernel, which stands where a subarchitecture would.
type image struct {
	Name         string `json:"name"`
	Architecture string `json:"architecture"`
	Subarches    string `json:"subarches"`
	Platforms    string `json:"supported_platforms"`
	// Base is the Ubuntu release whose kernel boots a custom image.
	Base string `json:"base_image"`
}

// system is the image's OS and series. MAAS lists an uploaded image without its "custom/".
func (i image) system() string {
	if strings.Contains(i.Name, "/") {
		return i.Name
	}
	return "custom/" + i.Name
}

func (i image) runsOn(architecture string) bool {
	return path.Dir(i.Architecture) == path.Dir(architecture)
}

func (i image) kernel() string { return path.Base(i.Architecture) }

// isCalled takes a series with or without its OS, and Ubuntu's by number too.
func (i image) isCalled(name string) bool {
	os, series := path.Split(i.system())
	name = strings.TrimPrefix(name, os)
	return name == series || os == "ubuntu/" && i.kernel() == "ga-"+name
}

func isKernel(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "-"), func(part string) bool { return part == "ga" || part == "hwe" })
}

// architecture is the one that a row will have, as MAAS spells it.
func architecture(asked string, row Row) string {
	name := strings.ToLower(cmp.Or(asked, row.Architecture, "amd64"))
	if !strings.Contains(name, "/") {
		name += "/generic"
	}
	return name
}

// kernelArchitectures are Linux's names for what MAAS calls otherwise.
var kernelArchitectures = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}

func (c *Client) requireArchitecture(ctx context.Context, name string) error {
	return lookup(ctx, c, at("boot-resources"), func(images []image) error {
		var known []string
		for _, i := range images {
			for _, sub := range strings.Split(i.kernel()+","+i.Subarches+","+i.Platforms, ",") {
				if sub = strings.TrimSpace(sub); sub != "" && !isKernel(sub) && !isBootloader(i) {
					known = append(known, path.Dir(i.Architecture)+"/"+sub)
				}
			}
		}
		if known = sortedSet(known); slices.Contains(known, name) {
			return nil
		}
		absent := api.Errorf(api.NotFound, "MAAS has no image for architecture %s; it has %s", name, cmp.Or(text.Few(known, 12), "none"))
		if meant, ok := kernelArchitectures[path.Dir(name)]; ok {
			return absent.WithHint("MAAS calls it %s", meant)
		}
		return absent.WithHint("correct architecture, or sync the images for it in MAAS")
	})
}

func isBootloader(i image) bool {
	return slices.Contains([]string{"grub-efi-signed", "grub-efi", "grub-ieee1275", "pxelinux"}, path.Dir(i.system()))
}

// checkDeploy makes sure that MAAS has the image and the kernel for an architecture.
// It returns the request with its series, if it has one, as MAAS will report it.
func (c *Client) checkDeploy(ctx context.Context, in api.Deploy, row Row, architecture string) (api.Deploy, error) {
	if _, err := task.Reveal(ctx, in.UserData); err != nil {
		return in, err
	}
	name, err := in.DistroSeries, error(nil)
	if name == "" {
		if name, err = setting[string](ctx, c, "default_distro_series"); err != nil {
			return in, err
		}
	}
	err = lookup(ctx, c, at("boot-resources"), func(images []image) error {
		images = slices.DeleteFunc(slices.Clone(images), func(i image) bool { return !i.runsOn(architecture) || isBootloader(i) })
		chosen, err := pickImage(images, name, architecture)
		if err != nil {
			return err
		}
		if in.DistroSeries != "" {
			in.DistroSeries = chosen.system()
		}
		if err := requireMinKernel("deploy.min_hwe_kernel", in.MinHWEKernel, images); err != nil {
			return err
		}
		return c.requireKernel(ctx, images, chosen, in.HWEKernel, cmp.Or(in.MinHWEKernel, row.MinKernel))
	})
	return in, err
}

func pickImage(images []image, name, architecture string) (image, error) {
	if i := slices.IndexFunc(images, func(i image) bool { return i.isCalled(name) }); i >= 0 {
		return images[i], nil
	}
	var known []string
	for _, i := range images {
		known = append(known, i.system())
	}
	return image{}, api.Errorf(api.NotFound, "MAAS has no image %q for %s; it has %s", name, path.Dir(architecture), cmp.Or(text.Few(sortedSet(known), 12), "none")).
		WithHint("correct deploy.distro_series, or sync that image in MAAS")
}

// requireMinKernel refuses a name that is no kernel of any image.
func requireMinKernel(field, kernel string, images []image) error {
	var known []string
	for _, i := range images {
		if isKernel(i.kernel()) {
			known = append(known, i.kernel())
		}
	}
	if kernel == "" || slices.Contains(known, kernel) {
		return nil
	}
	return api.Errorf(api.NotFound, "MAAS has no kernel %q; it has %s", kernel, cmp.Or(text.Few(sortedSet(known), 12), "none")).
		WithHint("correct %s, or leave it out", field)
}

var kernelName = regexp.MustCompile(`(ga|hwe)-(\d\d\.\d\d)`)

// kernelAge sorts kernels by their Ubuntu release, and within one has ga before hwe. It is "" for a name of another form.
func kernelAge(name string) string {
	parts := kernelName.FindStringSubmatch(name)
	if parts == nil {
		return ""
	}
	return parts[2] + parts[1]
}

// requireKernel makes sure that the image has the kernel, or else any that is not older than least.
// It also refuses a name that is no kernel's, which MAAS would silently ignore.
func (c *Client) requireKernel(ctx context.Context, images []image, chosen image, kernel, least string) error {
	if kernel == "" && kernelAge(least) == "" {
		return nil
	}
	release := cmp.Or(chosen.Base, chosen.system())
	if path.Dir(release) != "ubuntu" {
		series, err := setting[string](ctx, c, "commissioning_distro_series")
		if release = "ubuntu/" + series; err != nil {
			return err
		}
	}
	var known []string
	for _, i := range images {
		if i.system() == release && isKernel(i.kernel()) {
			known = append(known, i.kernel())
		}
	}
	known = sortedSet(known)
	newEnough := slices.DeleteFunc(slices.Clone(known), func(k string) bool { return kernelAge(k) != "" && kernelAge(k) < kernelAge(least) })
	switch {
	case kernel != "" && !slices.Contains(known, kernel):
		return api.Errorf(api.NotFound, "MAAS has no kernel %q for %s; it has %s", kernel, release, cmp.Or(text.Few(known, 12), "none")).
			WithHint("correct deploy.hwe_kernel, or leave it out")
	case len(newEnough) == 0:
		return api.Errorf(api.NotFound, "no kernel of %s is as new as the min_hwe_kernel %s; it has %s", release, least, cmp.Or(text.Few(known, 12), "none")).
			WithHint("deploy a newer series, or lower deploy.min_hwe_kernel")
	case kernel != "" && !slices.Contains(newEnough, kernel):
		return api.Errorf(api.InvalidInput, "deploy.hwe_kernel: %s is older than the min_hwe_kernel %s; choose from %s", kernel, least, text.Few(newEnough, 12))
	default:
		return nil
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
