package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
)

const (
	clusterName = "active"
	loopback    = "127.0.0.1"
)

var allServices = []primitives.ServiceName{primitives.FrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService}

// tuning fits a server that is built for a data centre to one process on one disk.
var tuning = dynamicconfig.StaticClient{
	dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
	dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
	// The defaults pace a run at about 0.1 s a step, and each timer at 1 s.
	dynamicconfig.TransferProcessorMaxPollRPS.Key():    500,
	dynamicconfig.TimerProcessorMaxPollRPS.Key():       100,
	dynamicconfig.TimerProcessorMaxTimeShift.Key():     50 * time.Millisecond,
	dynamicconfig.WorkflowIdReuseMinimalInterval.Key(): time.Duration(0),
	// By default 128,000 workflows stay in memory for an hour, closed ones too. This holds several full fleet windows.
	dynamicconfig.HistoryCacheHostLevelMaxSize.Key(): 2000,
	// Bookkeeping, at each write, for payloads that are stored elsewhere. There are none.
	dynamicconfig.ExternalPayloadsEnabled.Key(): false,
	// This spares each history a decoding and an encoding on its way to the worker.
	dynamicconfig.SendRawHistoryBetweenInternalServices.Key(): true,
	// Without the system worker, nothing else would end the locks of a terminated run.
	dynamicconfig.EnableParentClosePolicyWorker.Key(): false,
}

// server is a running Temporal server.
type server struct {
	temporal.Server
	address string
}

// startServer tries more than once: a port that was free when it was chosen may be taken when it is bound.
func startServer(ctx context.Context, database *config.SQL, credential *Credential, options Options, logger *serverLog) (s *server, err error) {
	for range 3 {
		if s, err = tryServer(ctx, database, credential, options, logger); !errors.Is(err, errFatal) {
			break
		}
	}
	return s, err
}

func tryServer(ctx context.Context, database *config.SQL, credential *Credential, options Options, logger *serverLog) (s *server, err error) {
	defer func() {
		if stopped := recover(); stopped != nil {
			fatal, ok := stopped.(error)
			if !ok || !errors.Is(fatal, errFatal) {
				panic(stopped)
			}
			err = fatal
		}
	}()
	ports, err := freePorts(ctx, len(allServices))
	if err != nil {
		return nil, err
	}
	// Static membership must list every service, even one that does not run.
	hosts, services := map[primitives.ServiceName]static.Hosts{}, map[string]config.Service{}
	var running []string
	for i, name := range allServices {
		hosts[name] = static.SingleLocalHost(fmt.Sprintf("%s:%d", loopback, ports[i]))
		services[string(name)] = config.Service{RPC: config.RPC{GRPCPort: ports[i], BindOnIP: loopback}}
		running = append(running, string(name))
	}
	if !options.SystemWorker {
		running = slices.DeleteFunc(running, func(name string) bool { return name == string(primitives.WorkerService) })
	}
	s = &server{address: hosts[primitives.FrontendService].Self}
	s.Server, err = temporal.NewServer(
		temporal.WithConfig(serverConfig(database, services, s.address)),
		temporal.ForServices(running),
		temporal.WithStaticHosts(hosts),
		temporal.WithTLSConfigFactory(everyPort{credential}),
		temporal.WithLogger(logger),
		temporal.WithChainedFrontendGrpcInterceptors(newPolls().intercept),
		temporal.WithDynamicConfigClient(tuning),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
	)
	if err != nil {
		return nil, err
	}
	return s, s.Start()
}

func serverConfig(database *config.SQL, services map[string]config.Service, frontend string) *config.Config {
	const store = "sqlite"
	return &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
		Persistence: config.Persistence{
			DefaultStore: store, VisibilityStore: store, NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{store: {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		Services:            services,
		PublicClient:        config.PublicClient{HostPort: frontend},
	}
}

func freePorts(ctx context.Context, n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		listener, err := Listen(ctx, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

// Listen opens a loopback port; 0 means any free one.
func Listen(ctx context.Context, port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("%s:%d", loopback, port))
}
