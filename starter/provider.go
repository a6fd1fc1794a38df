package starter

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/provider"
)

func (a *app) provider() *cobra.Command {
	install := &cobra.Command{
		Use: "install", Short: "Put a copy of this program where `tofu init` finds it", Args: cobra.NoArgs,
		Long: "Put a copy of this program where `tofu init` finds it, as the provider " + provider.Address + ".\n" +
			"Each build gets a version of its own, so lock files keep working until `tofu init -upgrade`.",
	}
	dir := install.Flags().String("dir", "", "install below `DIR`, for tofu init -plugin-dir or a filesystem_mirror (default ~/.terraform.d/plugins)")
	install.RunE = func(command *cobra.Command, _ []string) error {
		home := a.Getenv("HOME")
		if *dir == "" && (home == "" || command.Flags().Changed("dir")) {
			return api.Errorf(api.InvalidInput, "there is no directory to install into").WithHint("pass --dir DIR")
		}
		program, err := os.Executable()
		if err != nil {
			return err
		}
		root, err := filepath.Abs(cmp.Or(*dir, filepath.Join(home, ".terraform.d", "plugins")))
		if err != nil {
			return err
		}
		installed, err := provider.Install(program, root)
		if err != nil {
			return err
		}
		next := "tofu init -upgrade"
		if *dir != "" {
			next += " -plugin-dir=" + text.Shell(root)
		}
		if installed.Newest != installed.Version {
			a.err.Note("Version %s is there too, and is newer. To use this one, set version = %q in required_providers.", installed.Newest, installed.Version)
		}
		_, err = fmt.Fprintf(a.Stdout, "%s %s is at %s\nTo use it: %s\n", provider.Address, installed.Version, installed.Path, next)
		return err
	}
	return group("provider", "Use slipway from OpenTofu", install)
}
