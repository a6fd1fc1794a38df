package provider

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
)

// Address is the provider's source address.
const Address = "localhost/slipway/slipway"

const programName = "terraform-provider-slipway"

// Invoked reports whether this process was started as the provider. It goes by
// the program's name, since OpenTofu's variables would reach a child process too.
func Invoked() bool { return strings.HasPrefix(filepath.Base(os.Args[0]), programName) }

// Serve answers OpenTofu until it hangs up, and returns the exit code.
func Serve() int {
	go exitAsOrphan()
	quietenLibraries()
	s := newSite(os.Getenv)
	defer s.close()
	err := tf6server.Serve(Address, func() tfprotov6.ProviderServer {
		return stoppable{providerserver.NewProtocol6(slipway{s})(), s}
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// Schema is what OpenTofu is told of the provider's blocks and attributes.
func Schema(ctx context.Context) (*tfprotov6.GetProviderSchemaResponse, error) {
	return providerserver.NewProtocol6(slipway{})().GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{})
}

// exitAsOrphan keeps the provider of a killed tofu from holding the engine. Its runs stay open, as after any crash.
func exitAsOrphan() {
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(100 * time.Millisecond)
	}
	os.Exit(1)
}

// quietenLibraries turns off a trace of every attribute, which tofu would read and drop unless it is asked to log.
func quietenLibraries() {
	if os.Getenv("TF_LOG") != "" || os.Getenv("TF_LOG_PROVIDER") != "" {
		return
	}
	for _, name := range []string{"TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_FRAMEWORK"} {
		_ = os.Setenv(name, "off") // fails only for a malformed name
	}
}

// stoppable tells Ctrl-C from the death of tofu. Both end a call's context, but only Ctrl-C sends StopProvider.
type stoppable struct {
	tfprotov6.ProviderServer
	site *site
}

func (s stoppable) StopProvider(ctx context.Context, request *tfprotov6.StopProviderRequest) (*tfprotov6.StopProviderResponse, error) {
	s.site.interrupted.Store(true)
	return s.ProviderServer.StopProvider(ctx, request)
}
