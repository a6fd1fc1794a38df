package talos

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/reach"
)

// Inspect looks at machines. It returns one for each list of addresses: the first that answers.
var Inspect = task.Read(Tasks, "TalosInspect", "Look at the machines", (*Client).inspect)

// InspectRequest is the input of Inspect.
type InspectRequest struct {
	Addresses [][]string `json:"addresses"`
	// Via lists control planes to ask, beside the talosconfig's endpoints.
	Via []string `json:"via,omitempty"`
	// Setup has each machine's Setup read, and DataDisks has that list them.
	Setup     bool `json:"setup,omitempty"`
	DataDisks bool `json:"data_disks,omitempty"`
	// Required makes it an outage when a machine is silent and so is every control plane.
	Required bool `json:"required,omitempty"`
}

func (c *Client) inspect(ctx context.Context, in InspectRequest) ([]Machine, error) {
	machines, errs := make([]Machine, len(in.Addresses)), make([]error, len(in.Addresses))
	each(len(machines), func(i int) {
		m := c.lookByEveryRoute(ctx, in.Via, in.Addresses[i]...)
		if in.Setup && !m.Forwarded && (m.State == Maintenance || m.State == Configured && m.Settled()) {
			m.Setup, errs[i] = c.readSetup(ctx, m, in.DataDisks)
		} else if in.Required && (m.State == Silent || m.State == Foreign) {
			errs[i] = c.outage(ctx, in.Via)
		}
		machines[i] = m
	})
	return machines, cmp.Or(ctx.Err(), cmp.Or(errs...))
}

// each does n things side by side, a bounded number at once.
func each(n int, do func(i int)) {
	var group sync.WaitGroup
	slots := make(chan struct{}, 64)
	for i := range n {
		slots <- struct{}{}
		group.Go(func() {
			do(i)
			<-slots
		})
	}
	group.Wait()
}

// look dials an address.
func (c *Client) look(ctx context.Context, address string) Machine {
	m, err := probe(ctx, c, route{endpoint: address}, describeConfigured)
	switch {
	case untrusted(err):
		var refused error
		if m, refused = probe(ctx, c, route{endpoint: address, insecure: true}, describeUnconfigured); refused != nil {
			m = Machine{State: Foreign, Why: words(err)}
		}
	case err != nil && slices.Contains([]codes.Code{codes.PermissionDenied, codes.Unimplemented}, client.StatusCode(err)):
		m = Machine{State: Foreign, Why: words(err)}
	case err != nil:
		m = Machine{State: Silent, Why: words(err)}
	}
	m.Address = address
	return m
}

// lookByEveryRoute dials each of a machine's addresses, and then asks the control planes, before it calls the machine silent.
func (c *Client) lookByEveryRoute(ctx context.Context, via []string, addresses ...string) Machine {
	direct := Machine{State: Silent, Why: "no address of it is known"}
	for i, address := range addresses {
		switch m := c.look(ctx, address); {
		case m.State == Configured && i > 0 && c.isVirtual(ctx, address):
		case m.State == Configured || m.State == Maintenance:
			return m
		case i == 0 || m.State == Foreign && direct.State == Silent:
			direct = m
		}
	}
	for _, address := range addresses {
		if direct.State != Silent || !reach.IsAddress(address) {
			continue
		}
		m, _, errs := reach.First(ctx, hedgeDelay(ctx), c.controlPlanes(via), func(ctx context.Context, endpoint string) (Machine, error) {
			return probe(ctx, c, route{endpoint: endpoint, node: address}, func(ctx context.Context, talos *client.Client) (Machine, error) {
				if address != addresses[0] && holdsVirtual(ctx, talos, address) {
					return Machine{}, errVirtual
				}
				return describeConfigured(ctx, talos)
			})
		})
		if errs == nil {
			m.Address, m.Forwarded, m.Why = address, true, direct.Why
			return m
		}
	}
	return direct
}

var errVirtual = errors.New("it is a virtual IP")

// isVirtual reports whether an address may be the control planes' shared one, which moves on when its holder leaves.
func (c *Client) isVirtual(ctx context.Context, address string) bool {
	virtual, err := probe(ctx, c, route{endpoint: address}, func(ctx context.Context, talos *client.Client) (bool, error) {
		return holdsVirtual(ctx, talos, address), nil
	})
	return virtual || err != nil
}

func holdsVirtual(ctx context.Context, talos *client.Client, address string) (virtual bool) {
	r := &reader{ctx: ctx, talos: talos}
	readAll(r, func(s *network.OperatorSpec) { virtual = virtual || s.TypedSpec().VIP.IP.String() == address })
	return virtual || r.err != nil
}

// route is the direct way to a machine that has answered.
func (m Machine) route() route { return route{endpoint: m.Address, insecure: m.State == Maintenance} }

// controlPlanes lists where the cluster may be asked: what the run has learnt, then the talosconfig's endpoints.
func (c *Client) controlPlanes(via []string) []string {
	all := slices.Clone(via)
	for _, endpoint := range c.endpoints {
		if !slices.ContainsFunc(all, func(known string) bool { return known == endpoint || c.addresses[known] == endpoint }) {
			all = append(all, endpoint)
		}
	}
	return all
}
