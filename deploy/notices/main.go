// Command notices prints the licence files of every module that is linked into slipway, for a release archive.
// Its argument is the target, such as linux/amd64.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|unlicense|patents)([-._][\w.-]*)?$`)

// withoutFile holds the modules that are published without a licence file, and what is known instead.
var withoutFile = map[string]string{
	"github.com/cactus/go-statsd-client/statsd":    "Its source files name an MIT-style licence, whose text is under github.com/cactus/go-statsd-client/v5.",
	"github.com/nexus-rpc/nexus-proto-annotations": "This version is published without a licence file.",
}

func main() {
	out := bufio.NewWriter(os.Stdout)
	if err := errors.Join(write(out, os.Args[len(os.Args)-1]), out.Flush()); err != nil {
		fmt.Fprintln(os.Stderr, "notices:", err)
		os.Exit(1)
	}
}

type module struct {
	version string
	// root is the module's directory, and dirs are those in it that hold or lead to a linked package.
	root string
	dirs map[string]bool
}

func goCommand(target string, args ...string) (string, error) {
	system, arch, _ := strings.Cut(target, "/")
	command := exec.CommandContext(context.Background(), "go", args...)
	command.Env, command.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH="+arch), os.Stderr
	out, err := command.Output()
	return strings.TrimSpace(string(out)), err
}

func linked(target string) (map[string]*module, error) {
	listing, err := goCommand(target, "list", "-deps", "-f",
		"{{if and .Module (not .Module.Main)}}{{.Module.Path}}\t{{.Module.Version}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}", "./cmd/slipway")
	if err != nil {
		return nil, err
	}
	goroot, err := goCommand(target, "env", "GOROOT")
	modules := map[string]*module{"Go": {version: "standard library", root: goroot, dirs: map[string]bool{goroot: true}}}
	for line := range strings.SplitSeq(listing, "\n") {
		fields := strings.Split(line, "\t")
		if modules[fields[0]] == nil {
			modules[fields[0]] = &module{version: fields[1], root: fields[2], dirs: map[string]bool{}}
		}
		for dir := fields[3]; len(dir) >= len(fields[2]); dir = filepath.Dir(dir) {
			modules[fields[0]].dirs[dir] = true
		}
	}
	return modules, err
}

func write(out io.Writer, target string) error {
	modules, err := linked(target)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, "slipway for %s contains the software below. The source of each module is at its path and version.\n", target)
	for _, path := range slices.Sorted(maps.Keys(modules)) {
		m := modules[path]
		notices, err := m.notices()
		if notices == "" {
			notices = withoutFile[path]
		}
		if err != nil || notices == "" {
			return errors.Join(err, fmt.Errorf("%s has no licence file; find out its terms, then add it to withoutFile", path))
		}
		_, _ = fmt.Fprintf(out, "\n%s\n%s %s\n%[1]s\n%[4]s\n", strings.Repeat("=", 80), path, m.version, notices)
	}
	return nil
}

func (m *module) notices() (string, error) {
	var all strings.Builder
	for _, dir := range slices.Sorted(maps.Keys(m.dirs)) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return "", err
		}
		for _, entry := range entries {
			if entry.IsDir() || !noticeFile.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&all, "\n--- %s\n\n%s", path[len(m.root)+1:], content)
		}
	}
	return all.String(), nil
}
