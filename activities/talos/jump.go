package talos

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-dev/slipway/api"
)

// support is what a release of Talos 1 takes. The library's own table knows no release after its own.
type support struct {
	oldestSource int
	// The minor versions of Kubernetes 1 that it runs.
	oldestKubelet, newestKubelet int
	etcd                         string
}

// supports has them by minor version.
var supports = map[int]support{
	9:  {8, 27, 32, "3.5"},
	10: {8, 28, 33, "3.5"},
	11: {9, 29, 34, "3.6"},
	12: {10, 30, 35, "3.6"},
	13: {11, 31, 36, "3.6"},
	14: {12, 32, 37, "3.7"},
}

// minorOf returns 0 for a version that does not start with v1.
func minorOf(version string) (minor int) {
	_, _ = fmt.Sscanf(version, "v1.%d", &minor)
	return minor
}

// IsOlder reports whether one version comes before another. One that is not known does not.
func IsOlder(one, other string) bool {
	a, errA := version.ParseSemantic(one)
	b, errB := version.ParseSemantic(other)
	return errA == nil && errB == nil && a.LessThan(b)
}

// CheckJump refuses an upgrade that Talos does not support, or after which the node's kubelet or etcd would not run.
func CheckJump(from, to, kubelet string, controlPlane bool) error {
	source, target := minorOf(from), minorOf(to)
	takes, known := supports[target]
	refuse := func(format string, args ...any) *api.Error { return api.Errorf(api.UpgradeRefused, format, args...) }
	switch running := minorOf(kubelet); {
	case source == target && source != 0:
		return nil
	case !known || source == 0:
		return refuse("slipway does not know what a jump from Talos %s to %s needs", from, to).WithHint("it knows the targets v1.9 to v1.14; check the version")
	case source < takes.oldestSource:
		return refuse("Talos %s is too far from %s", to, from).WithHint("go by the latest patch of v1.%d first", source+1)
	case source > target+1:
		return refuse("Talos goes back by one minor version at a time, and %s is further from %s", to, from).WithHint("go by v1.%d first", source-1)
	case controlPlane && source > target && supports[source].etcd != takes.etcd:
		return refuse("Talos %s has etcd %s, which does not start on the data of the newer etcd of %s", to, takes.etcd, from).
			WithHint("a control plane goes back that far only by a restore from a snapshot")
	case running < takes.oldestKubelet || running > takes.newestKubelet:
		return refuse("Talos %s runs Kubernetes 1.%d to 1.%d, and the node's kubelet is %s", to, takes.oldestKubelet, takes.newestKubelet, cmp.Or(kubelet, "of no known version")).
			WithHint("change Kubernetes's version first, with `talosctl upgrade-k8s`")
	default:
		return nil
	}
}
