package starter

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) fleet() *cobra.Command {
	return group("fleet", "Enroll, change, deploy, maintain or decommission many machines, from a list",
		a.startFleet(verb{
			workflow: workflows.Enroll, use: "enroll", short: "Enroll every machine of an inventory",
			example: "  slipway fleet enroll -f examples/fleet/rack1.csv --defaults examples/fleet/defaults.yaml --report rack1-report.csv",
			flags: []flag{
				{field: "power_type"},
				{field: "power_parameters.power_user", usage: "the BMCs' user"},
				{field: "power_parameters.power_pass.secret", name: "power-pass-secret", usage: "read the BMCs' password from SLIPWAY_SECRET_`NAME`"},
				powerParameterFlag, powerSecretFlag,
				{field: "commissioning.skip_bmc_config"}, {field: "adopt"}, {field: "allow_powered_on"}, {field: "keep_on_failure"},
			},
		}),
		a.startFleet(verb{
			workflow: workflows.Configure, use: "configure", short: "Converge many machines on a layout, or commission them again",
			example: "  slipway fleet configure -f examples/fleet/rack1.csv --defaults examples/fleet/layout.yaml --check",
			flags:   []flag{{field: "recommission"}, {field: "commissioning.skip_bmc_config"}},
		}),
		a.startFleet(verb{
			workflow: workflows.Update, use: "update", short: "Change the names, zones, pools, domains, tags or power settings of many machines",
			example: "  slipway fleet update --zone rack1 --power-user admin --power-pass-secret BMC\n  slipway fleet update -f moves.csv",
			flags: slices.Concat([]flag{
				{field: "zone", name: "set-zone", notEmpty: true}, {field: "pool", name: "set-pool", notEmpty: true}, {field: "tags", name: "add-tag", adds: true},
			}, updateFlags),
		}),
		a.startFleet(verb{
			workflow: workflows.Deploy, use: "deploy", short: "Install an operating system on many machines, or install it again",
			example: "  slipway fleet deploy --zone rack1 --distro-series noble --user-data cloud-init.yaml --join nomad",
			flags:   deployFlags,
		}),
		a.startFleet(verb{
			workflow: workflows.Maintain, use: "maintain", short: "Roll a reboot, an upgrade, a reinstall or a task through a cluster",
			example: "  slipway fleet maintain --all --upgrade v1.13.10\n" +
				"  slipway fleet maintain --zone rack1 --reboot --max-unavailable 2 --window 'Sat 02:00-06:00 Europe/Berlin'",
			flags: maintainFlags,
		}),
		a.startFleet(verb{
			workflow: workflows.Decommission, use: "decommission", short: "Decommission many machines",
			example: "  slipway fleet decommission --zone rack1 --evacuate --erase secure",
			flags:   decommissionFlags,
		}),
		a.fleetReport(),
	)
}

// fleetCommand is one invocation of a fleet verb.
type fleetCommand struct {
	*app
	verb
	set      *pflag.FlagSet
	how      launchFlags
	files    []string
	defaults string
	list     listFlags
	// fleetFlags set fields of the fleet. The verb's flags set those of each row.
	fleetFlags []flag
}

// partialFleet lets a FleetInput be filled in parts.
type partialFleet struct{ api.FleetInput }

func (*partialFleet) Validate() api.Problems { return nil }

func (a *app) startFleet(v verb) *cobra.Command {
	command := a.jsonFlag(&cobra.Command{Use: v.use, Short: v.short, Example: v.example, Args: cobra.NoArgs})
	v.flags = slices.Clone(v.flags)
	c := &fleetCommand{app: a, verb: v, set: command.Flags()}
	c.set.SortFlags = false
	c.set.StringArrayVarP(&c.files, "file", "f", nil, "read the "+c.noun()+"s from a CSV, TSV, xlsx, YAML or JSON `INVENTORY`, or - for standard input")
	c.list.declare(c.set)
	c.set.StringVar(&c.defaults, "defaults", "", "read the values that rows share from a YAML or JSON `FILE`, where ${column} takes a row's value")
	c.set.StringVar(&c.how.report, "report", "", "write a row for each "+c.noun()+" to a .csv or .json `FILE`")
	if c.picks() {
		c.fleetFlags = []flag{{field: "select.zone", notEmpty: true, once: true}, {field: "select.pool", notEmpty: true, once: true}, {field: "select.tags", name: "tag"}}
	}
	if c.rolls() {
		c.fleetFlags[0].usage = "pick the nodes of this Kubernetes zone or Nomad datacenter, or else of this zone in MAAS"
		c.fleetFlags = append(c.fleetFlags, flag{field: "select.all"}, flag{field: "select.labels", name: "label"})
	}
	c.fleetFlags = slices.Concat(c.fleetFlags, []flag{
		{field: "parallel", notEmpty: true}, {field: "canary", notEmpty: true}, {field: "max_failures", notEmpty: true},
		{field: "skip_refused"}, {field: "again"},
	}, commonFlags)
	for i := range v.flags {
		v.flags[i].declare(c.set, reflect.TypeOf(v.workflow.NewInput()))
	}
	for i := range c.fleetFlags {
		c.fleetFlags[i].declare(c.set, reflect.TypeFor[api.FleetInput]())
	}
	c.how.declare(c.set, slices.Concat(v.flags, c.fleetFlags))
	command.RunE = func(command *cobra.Command, _ []string) error {
		a.fallback.Workflow = api.RunFleet
		in, err := c.read()
		if err != nil {
			return err
		}
		return a.launch(command.Context(), in, c.how)
	}
	return command
}

// picks reports whether the machines can be picked from MAAS, in place of a list.
func (c *fleetCommand) picks() bool {
	action, _ := api.FleetActionOf(c.workflow.Name)
	return action.Pickable
}

// rolls reports whether the rows are nodes.
func (c *fleetCommand) rolls() bool { return c.workflow.Name == api.MaintainNode }

func (c *fleetCommand) noun() string { return api.FleetNoun(c.workflow.Name) }

// pickers names the flags that pick.
func (c *fleetCommand) pickers() string {
	if c.rolls() {
		return "--all, --zone, --label, --pool or --tag"
	}
	return "--zone, --pool or --tag"
}

func (c *fleetCommand) read() (*api.FleetInput, error) {
	if err := c.how.takeFile(c.files); err != nil {
		return nil, err
	}
	var settings partialFleet
	written := input.Empty()
	if err := applyFlags(c.fleetFlags, c.set, written); err != nil {
		return nil, err
	}
	if err := input.Decode(written, &settings).Err(); err != nil {
		return nil, err
	}
	in := &settings.FleetInput
	if err := c.checkFlags(in); err != nil {
		return nil, err
	}
	defaults, err := c.readFile(c.defaults)
	switch {
	case err != nil:
	case !defaults.IsObject():
		err = api.Errorf(api.InvalidInput, "%s: must be named fields, as in the input of `slipway machine %s`", c.defaults, c.use)
	case in.Select != nil:
		err = c.readTemplate(in, defaults)
	default:
		err = c.readInventory(in, defaults)
	}
	if err != nil {
		return nil, err
	}
	return in, in.Validate().Err()
}

func (c *fleetCommand) checkFlags(in *api.FleetInput) error {
	invalid := func(format string, args ...any) *api.Error { return api.Errorf(api.InvalidInput, format, args...) }
	for _, name := range []string{"defaults", "report"} {
		if given := c.set.Lookup(name); given.Changed && given.Value.String() == "" {
			return errEmptyFlag(name)
		}
	}
	if err := c.list.check(c.set, in.Select != nil); err != nil {
		return err
	}
	switch {
	case c.set.Changed("tag") && len(in.Select.Tags) == 0:
		return errEmptyFlag("tag")
	case c.set.Changed("label") && (len(in.Select.Labels) == 0 || slices.Contains(in.Select.Labels, "")):
		return errEmptyFlag("label")
	case in.Select != nil && c.how.file != "" && c.rolls():
		return invalid("%s picks nodes in place of -f; give one or the other", c.pickers())
	case c.set.Changed("parallel") && in.Parallel == 0:
		return invalid("--parallel must be from 1 to %d", api.MaxParallel)
	case in.Select != nil && c.how.file != "":
		return invalid("--zone, --pool and --tag pick machines in place of -f; give one or the other").
			WithHint("values for the machines go in --defaults; `fleet update` also has --set-zone, --set-pool and --add-tag")
	case in.Select == nil && c.how.file == "" && !c.picks():
		return invalid("there are no machines; give an inventory with -f")
	case in.Select == nil && c.how.file == "":
		return invalid("there are no %ss; give an inventory with -f, or pick them with %s", c.noun(), c.pickers())
	case c.defaults == "-":
		return invalid("--defaults takes a file, not standard input")
	case c.how.report != "" && c.how.detach:
		return invalid("a command that detaches does not see the end, so it cannot write --report").WithHint("run `slipway fleet report ID` later")
	case c.how.report != "":
		return checkReportFile(c.how.report, c.how.file, c.defaults)
	default:
		return nil
	}
}

// override gives the flags the last word on a row. --timeout and --wait-for-lock stay out of the rows, so that they do not
// change the request. A row gets one only to replace its own value, or to have its deadline checked against the timeout.
func (c *fleetCommand) override(row *input.Node) error {
	if err := applyFlags(c.flags, c.set, row); err != nil {
		return err
	}
	hasDeadline := cmp.Or(row.Field("evacuate"), row).Field("deadline") != nil
	var limits []flag
	for _, f := range c.fleetFlags {
		isLimit := f.field == "timeout" || f.field == "wait_for_lock"
		if isLimit && row.Field(f.field) != nil || f.field == "timeout" && hasDeadline {
			limits = append(limits, f)
		}
	}
	return applyFlags(limits, c.set, row)
}

// readTemplate reads the one row that applies to each machine of a selection.
func (c *fleetCommand) readTemplate(in *api.FleetInput, defaults *input.Node) error {
	if names, sources := rows.Placeholders(defaults); len(names) > 0 {
		return api.Errorf(api.InvalidInput, "%s: ${%s} takes a column of an inventory, and picked machines have none", sources[0], names[0]).
			WithHint("list the machines in a file, with that column, and pass it with -f")
	}
	key := c.noun()
	if named := defaults.Field(key); named != nil {
		return api.Errorf(api.InvalidInput, "%s: %s: the defaults are for every %[2]s; remove it", named.Source(), key)
	}
	defaults.Set(key, "picked", "")
	if err := c.override(defaults); err != nil {
		return err
	}
	row := c.workflow.NewInput()
	if err := input.Decode(defaults, row).Err(); err != nil {
		return err
	}
	in.Add(row.(api.Pickable).ForMachine(""))
	in.Name = c.use + " " + strings.ReplaceAll(in.Select.String(), " and ", " ")
	return nil
}
