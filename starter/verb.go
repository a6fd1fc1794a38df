package starter

import (
	"cmp"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/workflows/run"
)

// verb describes a command that starts a workflow.
type verb struct {
	workflow            run.Workflow
	use, short, example string
	// args is the field that positional arguments fill, if any.
	args  string
	flags []flag
}

// flag sets one field of the input, over the file. Its type is the field's, and so by default are its name and usage.
type flag struct {
	field, name, usage string
	// fromFile makes the flag name a file, whose content is the value.
	fromFile bool
	// notEmpty refuses an empty value, which is how an unset shell variable arrives, where the default would do harm.
	notEmpty bool
	// once refuses a second value, which would replace the first where the user meant both.
	once bool
	// needsParent refuses the flag unless the object that holds its field is on, so that it never switches that on by itself.
	needsParent bool
	object      bool
	// adds keeps the items that the file has in the list.
	adds bool
	// orTrue lets true switch on the object that holds the field, as it does in a file.
	orTrue bool
	// pairs makes the flag take NAME=VALUE, any number of times, and sets the values of one name.
	pairs func(written *input.Node, name string, values []string, source string) error
}

var commonFlags = []flag{
	{field: "dry_run"}, {field: "require_approval"}, {field: "expect_plan", notEmpty: true},
	{field: "timeout"}, {field: "wait_for_lock"}, {field: "connection", notEmpty: true},
}

// launchFlags say how a run is to be started, apart from its input.
type launchFlags struct {
	file               string
	check, yes, detach bool
	// report is the file for a fleet's machines.
	report string
}

// declare adds the flags that every command which starts a run has, after those of its fields.
func (how *launchFlags) declare(set *pflag.FlagSet, flags []flag) {
	set.BoolVar(&how.check, "check", false, "a dry run that exits 7 if there are changes to make")
	set.BoolVarP(&how.yes, "yes", "y", false, "go ahead without asking")
	set.BoolVar(&how.detach, "detach", false, "hand the run to slipway serve, and do not wait for it")
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		// A flag also answers to its field's name, unless that is another flag's.
		if slices.ContainsFunc(flags, func(f flag) bool { return f.name == name }) {
			return pflag.NormalizedName(name)
		}
		if i := slices.IndexFunc(flags, func(f flag) bool { return f.pairs == nil && dashed(f.field) == dashed(name) }); i >= 0 {
			name = flags[i].name
		}
		return pflag.NormalizedName(name)
	})
}

// start makes the command for a verb.
func (a *app) start(v verb) *cobra.Command {
	command := a.jsonFlag(&cobra.Command{Use: v.use, Short: v.short, Example: v.example, Args: cobra.NoArgs})
	inputType := reflect.TypeOf(v.workflow.NewInput())
	if v.args != "" {
		command.Args = cobra.MaximumNArgs(1)
		if isList(inputType, v.args) {
			command.Args = cobra.ArbitraryArgs
		}
	}
	var how launchFlags
	set := command.Flags()
	set.SortFlags = false
	var files []string
	set.StringArrayVarP(&files, "file", "f", nil, "read the input from a YAML or JSON `FILE`, or - for standard input")
	flags := slices.Concat(v.flags, commonFlags)
	for i := range flags {
		flags[i].declare(set, inputType)
	}
	how.declare(set, flags)

	command.RunE = func(command *cobra.Command, args []string) error {
		a.fallback.Workflow = v.workflow.Name
		if err := how.takeFile(files); err != nil {
			return err
		}
		written, err := a.readFile(how.file)
		if err != nil {
			return err
		}
		if err := applyFlags(flags, set, written); err != nil {
			return err
		}
		switch {
		case len(args) > 0 && isList(inputType, v.args):
			written.SetList(v.args, args, "argument")
		case len(args) > 0:
			written.Set(v.args, args[0], "argument")
		}
		in := v.workflow.NewInput()
		if err := input.Decode(written, in).Err(); err != nil {
			return err
		}
		return a.launch(command.Context(), in, how)
	}
	return command
}

func (how *launchFlags) takeFile(files []string) error {
	if len(files) > 1 || slices.Contains(files, "") {
		return api.Errorf(api.InvalidInput, "-f takes one file's name, once")
	}
	how.file = strings.Join(files, "")
	return nil
}

func applyFlags(flags []flag, set *pflag.FlagSet, written *input.Node) error {
	for _, f := range flags {
		if err := f.apply(set, written); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) readFile(path string) (*input.Node, error) {
	switch path {
	case "":
		return input.Empty(), nil
	case "-":
		return input.Read("stdin", a.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, api.Errorf(api.InvalidInput, "%v", err)
	}
	defer func() { _ = file.Close() }()
	return input.Read(path, file)
}

func errEmptyFlag(name string) error {
	return api.Errorf(api.InvalidInput, "--%s is empty; give it a value, or leave it out", name)
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

func isList(inputType reflect.Type, path string) bool {
	field, _ := input.FieldAt(inputType, path)
	return field.Type.Kind() == reflect.Slice
}

func (f *flag) declare(set *pflag.FlagSet, inputType reflect.Type) {
	field, ok := input.FieldAt(inputType, f.field)
	if !ok {
		panic("no field " + f.field + " in " + inputType.String())
	}
	f.name = cmp.Or(f.name, dashed(f.field[strings.LastIndex(f.field, ".")+1:]))
	if described := strings.TrimSuffix(field.Tag.Get("jsonschema"), "."); f.usage == "" && described != "" {
		// The first letter stays in a word such as IP.
		if f.usage = described; !unicode.IsUpper(rune(described[1])) {
			f.usage = strings.ToLower(described[:1]) + described[1:]
		}
	}
	// An optional object, such as evacuate, is switched on by its flag.
	f.object = field.Type.Kind() == reflect.Pointer && field.Type.Elem().Kind() == reflect.Struct
	switch kind := field.Type.Kind(); {
	case f.pairs != nil:
		set.StringArray(f.name, nil, f.usage)
	case kind == reflect.Bool || f.object:
		set.Bool(f.name, false, f.usage)
	case kind == reflect.Slice:
		set.StringSlice(f.name, nil, f.usage)
	default:
		set.String(f.name, "", f.usage)
	}
	if declared := set.Lookup(f.name); f.once {
		declared.Value = onlyValue{declared.Value, declared}
	}
}

// onlyValue is the value of a flag that may be given once.
type onlyValue struct {
	pflag.Value
	flag *pflag.Flag
}

func (o onlyValue) Set(value string) error {
	if o.flag.Changed {
		return errors.New("it takes one value; run a fleet for each")
	}
	return o.Value.Set(value)
}

func (f *flag) apply(set *pflag.FlagSet, written *input.Node) error {
	given := set.Lookup(f.name)
	if !given.Changed {
		return nil
	}
	if parent, _, _ := strings.Cut(f.field, "."); f.needsParent && !written.IsOn(parent) {
		return api.Errorf(api.InvalidInput, "--%s needs --%s", f.name, dashed(parent))
	}
	if f.object && given.Value.String() == "true" && written.IsOn(f.field) {
		// The file's options stay.
		return nil
	}
	if list, ok := given.Value.(pflag.SliceValue); ok {
		if f.pairs != nil {
			return f.applyPairs(list.GetSlice(), written)
		}
		if f.adds {
			written.AddToList(f.field, list.GetSlice(), "--"+f.name)
		} else {
			written.SetList(f.field, list.GetSlice(), "--"+f.name)
		}
		return nil
	}
	value := given.Value.String()
	if f.notEmpty && strings.TrimSpace(value) == "" {
		return errEmptyFlag(f.name)
	}
	if on := input.Text(value, "--"+f.name); f.orTrue && on.IsTrue() {
		if parent, _, _ := strings.Cut(f.field, "."); !written.IsOn(parent) {
			written.Merge(parent, on)
		}
		return nil
	}
	if f.fromFile {
		content, err := os.ReadFile(value)
		if err != nil {
			return api.Errorf(api.InvalidInput, "--%s: %v", f.name, err)
		}
		value = string(content)
	}
	written.Set(f.field, value, "--"+f.name)
	return nil
}
