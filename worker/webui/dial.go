package webui

import (
	"go.temporal.io/sdk/contrib/envconfig"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/slipway-dev/slipway/api"
)

// maxReply is what Temporal's SDK accepts.
const maxReply = 128 << 20

// Dial returns a connection to an outside cluster, for Start. It makes no call.
func Dial(profile *envconfig.ClientConfigProfile) (*grpc.ClientConn, error) {
	if profile.APIKey != "" {
		return nil, api.Errorf(api.InvalidSettings, "the Web UI cannot use TEMPORAL_API_KEY").WithHint("use the cluster's own UI, or a client certificate")
	}
	options, err := profile.ToClientOptions(envconfig.ToClientOptionsRequest{})
	if err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the TEMPORAL_* settings cannot be used: %v", err)
	}
	transport := insecure.NewCredentials()
	if options.ConnectionOptions.TLS != nil {
		transport = credentials.NewTLS(options.ConnectionOptions.TLS)
	}
	return grpc.NewClient(options.HostPort, grpc.WithTransportCredentials(transport), grpc.WithUnaryInterceptor(Identify),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)))
}
