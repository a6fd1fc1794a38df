package sandbox

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/talos"
)

// Cluster is the Talos cluster "sandbox".
type Cluster struct {
	Talos *talos.Cluster
	Etcd  *etcd.Cluster
	Kube  *kube.Server
	// APIServers has the address of each control plane's own API server, by name. The kubeconfig has a load balancer's.
	APIServers map[string]string
}

// addClusterNodes racks cp-1 to cp-3 at 198.19.250.1 and up, the workers at 198.19.250.11 and up, and two spares.
// Those do not boot from the network, so MAAS does not know them.
func (s *Sandbox) addClusterNodes() (seeds []talos.Seed) {
	add := func(name string, role talos.Role, address string) {
		server, _ := s.AddNode(name)
		seeds = append(seeds, talos.Seed{Server: server.Index, Role: role, Address: address})
	}
	for i := 1; i <= 3; i++ {
		add(fmt.Sprint("cp-", i), talos.ControlPlane, fmt.Sprint("198.19.250.", i))
	}
	for i := 1; i <= 3; i++ {
		add(fmt.Sprint("w-", i), talos.Worker, fmt.Sprint("198.19.250.", 10+i))
	}
	for i := range s.options.MoreWorkers {
		add(fmt.Sprint("w-", 4+i), talos.Worker, fmt.Sprintf("198.19.%d.%d", 240+i/250, 1+i%250))
	}
	for i := 1; i <= 2; i++ {
		server := s.Rack.Add(rack.Named(fmt.Sprint("spare-", i)), func(server *rack.Server) { server.NICs[0].PXE = false })
		seeds = append(seeds, talos.Seed{Server: server.Index, Address: fmt.Sprint("198.19.250.", 20+i), Spare: true})
	}
	return seeds
}

func (s *Sandbox) startCluster(context.Context) (err error) {
	s.Etcd, s.Kube = etcd.New(s.options.Phase), kube.New(kube.Options{Phase: s.options.Phase, Tap: s.options.Tap})
	s.closers = append(s.closers, s.Kube.Close)
	if err := s.StartTalos(s.Etcd, s.Kube); err != nil {
		return err
	}
	s.APIServers = map[string]string{}
	addresses := map[string]string{}
	// Workers listen too, since one may be added again as a control plane.
	names := slices.Concat(s.Talos.Names(), s.Talos.Spares())
	for _, name := range names {
		if s.APIServers[name], err = s.Kube.Listen(func() kube.Health { return s.apiServerHealth(name) }); err != nil {
			return err
		}
		addresses[s.Talos.Machine(name).Address] = s.APIServers[name]
	}
	balancer, err := s.Kube.Listen(func() (best kube.Health) {
		for i := 0; i < len(names) && best != kube.Up; i++ {
			best = max(best, s.apiServerHealth(names[i]))
		}
		return best
	})
	if err != nil {
		return err
	}
	for i, name := range []string{"w-1", "w-2", "w-3"} {
		s.Kube.Put(kube.Pod(fmt.Sprintf("web-%c", 'a'+i), "web", name, kube.ControlledBy("ReplicaSet")), kube.Pod("logs-"+name, "logs", name, kube.ControlledBy("DaemonSet")))
	}
	s.Env["SLIPWAY_KUBE_ADDRESS_MAP"] = joinAddresses(addresses)
	s.Env["KUBECONFIG"], err = s.writeClusterFile("kubeconfig", s.Kube.Kubeconfig(balancer))
	return err
}

// StartTalos starts the cluster's machines on an etcd and kubelets, which tests may supply real ones for.
// It writes the talosconfig, and a machine config for each role and each node.
func (s *Sandbox) StartTalos(e talos.Etcd, kubelets talos.Kubelets) (err error) {
	s.Talos, err = talos.New(talos.Options{
		Name: "sandbox", Rack: s.Rack, Machines: s.addClusterNodes(), Etcd: e, Kubelets: kubelets, Phase: s.options.Phase, Tap: s.options.Tap,
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, s.Talos.Close)
	configs := map[string][]byte{"controlplane": s.Talos.MachineConfig(talos.ControlPlane, ""), "worker": s.Talos.MachineConfig(talos.Worker, "")}
	for _, name := range s.Talos.Names() {
		configs[name] = s.Talos.MachineConfig(s.Talos.Machine(name).Role, name)
	}
	for name, config := range configs {
		if _, err := s.writeClusterFile(name+".yaml", config); err != nil {
			return err
		}
	}
	s.Env["SLIPWAY_TALOS_ADDRESS_MAP"] = joinAddresses(s.Talos.AddressMap())
	s.Env["TALOSCONFIG"], err = s.writeClusterFile("talosconfig", s.Talos.Talosconfig("os:admin"))
	return err
}

// apiServerHealth follows the machine's own etcd, the only one that Talos gives an API server.
func (s *Sandbox) apiServerHealth(name string) kube.Health {
	switch m := s.Talos.Machine(name); {
	case m.Role != talos.ControlPlane || !m.Running:
		return kube.Down
	case !s.Etcd.Serves(m.Etcd):
		return kube.NoEtcd
	default:
		return kube.Up
	}
}

func (s *Sandbox) writeClusterFile(name string, content []byte) (string, error) {
	dir, err := filepath.Abs(filepath.Join(s.options.Dir, "talos"))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), os.WriteFile(filepath.Join(dir, name), content, 0o600)
}

func joinAddresses(addresses map[string]string) string {
	var pairs []string
	for _, address := range slices.Sorted(maps.Keys(addresses)) {
		pairs = append(pairs, address+"="+addresses[address])
	}
	return strings.Join(pairs, ",")
}

func (s *Sandbox) isClusterNode(name string) bool {
	return s.Talos != nil && slices.Contains(slices.Concat(s.Talos.Names(), s.Talos.Spares()), name)
}

func inTalos(name, summary string, apply func(s *Sandbox, node string)) Fault {
	return Fault{name, "NAME", summary, func(s *Sandbox, node string) error {
		if !s.isClusterNode(node) {
			return fmt.Errorf("the Talos cluster has no node %q; its nodes are cp-1 to cp-3 and w-1 to w-3", node)
		}
		apply(s, node)
		return nil
	}}
}

func (s *Sandbox) holdDrain(node string) {
	app, pods := "db-"+node, int32(0)
	s.Kube.Put(kube.Pod(app+"-0", app, node, kube.ControlledBy("ReplicaSet")))
	// The pod of an earlier rehearsal may run elsewhere by now.
	for _, pod := range kube.List[*corev1.Pod](s.Kube) {
		if pod.Labels["app"] == app {
			pods++
		}
	}
	s.Kube.Put(kube.Budget(app, pods))
}

func (s *Sandbox) mendClusterNode(node string) {
	if s.isClusterNode(node) {
		s.Talos.SetFaults(node, talos.Faults{})
		s.Talos.FreezeEtcd(node, false)
		s.Kube.Delete(kube.Budget("db-"+node, 1))
	}
}
