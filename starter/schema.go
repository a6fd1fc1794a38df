package starter

import (
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) schema() *cobra.Command {
	names := append(workflows.Names(), "config")
	return &cobra.Command{
		Use: "schema TYPE", Short: "Print the JSON Schema of a workflow's input, or of the config file",
		Long: "Print a JSON Schema. TYPE is one of: " + strings.Join(names, ", ") + ".",
		Args: cobra.ExactArgs(1), ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			for _, name := range names {
				if !strings.EqualFold(name, strings.ReplaceAll(args[0], "-", "")) {
					continue
				}
				described := reflect.TypeFor[worker.Config]()
				if w, ok := workflows.Named(name); ok {
					described = reflect.TypeOf(w.NewInput()).Elem()
				}
				schema, err := input.Schema(described, name)
				if err != nil {
					return err
				}
				if name == api.RunFleet {
					// With select, the row names no machine.
					for _, action := range api.FleetActions {
						if action.Pickable {
							schema.Properties[action.Key].Items.Required = nil
						}
					}
				}
				a.out.JSON(schema)
				return nil
			}
			return api.Errorf(api.InvalidInput, "there is no type %q; %s", args[0], text.Suggest(args[0], names))
		},
	}
}
