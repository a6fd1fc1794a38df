package testsuite_test

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/starter"
	"github.com/slipway-dev/slipway/starter/rehearse"
)

// manual maps the path of each page, from the repository's root, to its text.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/README.md"} {
		paths, err := filepath.Glob(filepath.Join("..", pattern))
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			pages[strings.TrimPrefix(path, "../")] = string(text)
		}
	}
	require.Greater(t, len(pages), 10)
	return pages
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	link, heading, unslugged := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for path, text := range pages {
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			_, err := os.Stat(filepath.Join("..", target))
			assert.NoError(t, err, path)
			assert.True(t, found[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(strings.ToLower(unslugged.ReplaceAllString(h[1], "")), " ", "-") == found[2]
			}), "%s: %s has no heading #%s", path, target, found[2])
		}
		if name, isPage := strings.CutPrefix(path, "docs/"); isPage {
			assert.Contains(t, pages["README.md"], "(docs/"+name, "the README leads to every page")
		}
	}
}

func TestDocsHaveNoMergeConflict(t *testing.T) {
	pages := manual(t)
	changelog, err := os.ReadFile("../CHANGELOG.md")
	require.NoError(t, err)
	pages["CHANGELOG.md"] = string(changelog)
	marker := regexp.MustCompile(`(?m)^(<{7}|={7}|>{7})( .*)?$`)
	for path, text := range pages {
		assert.Empty(t, marker.FindAllString(text, -1), path)
	}
}

func TestDocsHaveARunbookForEveryErrorType(t *testing.T) {
	sources, err := filepath.Glob("../api/*.go")
	require.NoError(t, err)
	page, types := manual(t)["docs/errors.md"], 0
	for _, path := range sources {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, found := range regexp.MustCompile(`ErrorType = "(\w+)"`).FindAllSubmatch(source, -1) {
			assert.True(t, regexp.MustCompile("\\| `"+string(found[1])+"` \\| [^|]+\\| \\S[^|]+\\|").MatchString(page), "%s has no row with what to do", found[1])
			types++
		}
	}
	assert.Greater(t, types, 30)
}

// This covers the commands in running text too, and those that need root or a real system. TestRealDocs runs the rest.
func TestDocsNameOnlyCommandsAndFlagsThatExist(t *testing.T) {
	mention, word, flag := regexp.MustCompile("(?m)(?:^|`)slipway ([a-z][^`\n#|>&]*)"), regexp.MustCompile(`^[a-z][a-z-]*$`), regexp.MustCompile(`--[a-z-]+`)
	fence, prose := regexp.MustCompile("(?s)```.*?```"), regexp.MustCompile(`(?m)^slipway `)
	for path, text := range manual(t) {
		code := strings.Join(fence.FindAllString(text, -1), "\n") + "\n" + prose.ReplaceAllString(fence.ReplaceAllString(text, ""), "")
		for _, found := range mention.FindAllStringSubmatch(code, -1) {
			words := strings.Fields(found[1])
			command := words[:1]
			if len(words) > 1 && word.MatchString(words[1]) {
				command = words[:2]
			}
			var help strings.Builder
			exit := starter.Main(t.Context(), starter.Process{
				Args: append(slices.Clone(command), "--help"), Getenv: func(string) string { return "" }, Stdout: &help, Stderr: io.Discard,
			}, rehearse.Commands)
			assert.Zero(t, exit, "%s: slipway %s", path, found[1])
			if len(command) == 2 && strings.Contains(help.String(), "slipway "+command[0]+" [command]") {
				assert.Fail(t, "no such command", "%s: slipway %s", path, found[1])
			}
			for _, name := range flag.FindAllString(found[1], -1) {
				assert.Regexp(t, name+`\b`, help.String(), "%s: slipway %s", path, found[1])
			}
		}
	}
}
