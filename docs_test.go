package cidrwatch_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

// files returns the content of each file with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found := make(map[string]string)
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return filepath.SkipDir
		case filepath.Ext(path) == extension:
			content, err := os.ReadFile(path)
			found[path] = strings.ReplaceAll(string(content), "\r\n", "\n")
			return err
		}
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}

func withoutLayout(code string) string { return strings.Join(strings.Fields(code), " ") }

// Each block of Go in the docs is a piece of a file that the tests compile.
func TestCodeInTheDocsIsCompiled(t *testing.T) {
	var sources strings.Builder
	for _, source := range files(t, ".go") {
		sources.WriteString(withoutLayout(source) + "\n")
	}
	blocks := 0
	for page, text := range files(t, ".md") {
		for _, match := range goBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			if !strings.Contains(sources.String(), withoutLayout(match[1])) {
				t.Errorf("%s shows code that is in no Go file:\n%s", page, match[1])
			}
		}
	}
	assert.Positive(t, blocks)
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "%s links to %s", page, match[1])
			if match[2] != "" {
				var anchors []string
				for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
					anchors = append(anchors, strings.ReplaceAll(strings.ToLower(title[1]), " ", "-"))
				}
				assert.Contains(t, anchors, match[2], "%s links to %s", page, target)
			}
		}
	}
}
