// Command slipway brings machines into service, looks after them, and takes them out again.
package main

import (
	"context"
	"os"

	_ "github.com/slipway-dev/slipway/internal/heapfloor"
	"github.com/slipway-dev/slipway/provider"
	"github.com/slipway-dev/slipway/starter"
	"github.com/slipway-dev/slipway/starter/rehearse"
)

func main() {
	if provider.Invoked() {
		os.Exit(provider.Serve())
	}
	os.Exit(starter.Main(context.Background(), starter.ThisProcess(), rehearse.Commands))
}
