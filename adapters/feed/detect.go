package feed

import (
	"bytes"
	stderrors "errors"
	"net/netip"
	"regexp"
	"strings"
	"sync"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// headSize is how much of a text is searched for signs of its format.
const headSize = 16 << 10

// decodeText recognises the format of text, and decodes it.
func (d Decoder) decodeText(text []byte) (list, error) {
	content, skipped := skipComments(text)
	head := bytes.TrimLeftFunc(content, isSpace)
	head = head[:min(len(head), headSize)]
	first, _ := cutLine(head)
	switch {
	case len(head) == 0:
		return d.decodePlain(text)
	case head[0] == '<':
		return list{}, invalidf("an HTML or XML page, not a list: it says %s", pageTitle(head))
	case bytes.HasPrefix(head, []byte("```")):
		return list{}, invalidf("line %d: a Markdown code fence: remove it, and the one at the end", skipped+1)
	case head[0] == '{' || head[0] == '[':
		root, err := d.parseJSON(content, skipped)
		if errors.Is(err, errors.NotValid) {
			// YAML's flow style is JSON as people type it: with comments, a
			// comma too many or no quotes.
			if lenient, yamlErr := d.parseYAML(content, skipped); yamlErr == nil {
				root, err = lenient, nil
			}
		}
		if err != nil {
			return list{}, err
		}
		return d.decodeTree(root, content)
	case startsDelegated(string(first)):
		return d.decodeDelegated(text)
	case startsYAML(string(first)):
		root, err := d.parseYAML(content, skipped)
		if err == nil {
			return d.decodeTree(root, content)
		}
		// "Exported: today" may as well be the title of a table.
		if l, tableErr := d.decodeTable(text); !errors.Is(tableErr, errNoTable) {
			return l, tableErr
		}
		return list{}, err
	}

	l, plainErr := d.decodePlain(text)
	if _, badEntry := stderrors.AsType[*setutil.EntryError](plainErr); !badEntry {
		return l, plainErr
	}
	if l, err := d.decodeTable(text); !errors.Is(err, errNoTable) {
		return l, err
	}
	if d.isEmptyTable(text) {
		return list{}, nil
	}
	if !mentionsAddress(string(head)) && bytes.ContainsRune(head, ' ') || bytes.IndexByte(head, 0) >= 0 {
		return list{}, invalidf("unknown format, not a list, a table, JSON or YAML: it starts %s", excerpt(head))
	}
	return list{}, plainErr
}

func (d Decoder) decodePlain(text []byte) (list, error) {
	set, err := d.readOptions().Read(bytes.NewReader(text))
	if err == nil && !set.IsEmpty() && len(d.Select) > 0 {
		return list{}, invalidf("%q matches nothing: this is a plain list, which has no parts to select", d.Select[0])
	}
	return list{set: set}, err
}

// startsYAML reports whether line opens a YAML document, sequence or mapping.
func startsYAML(line string) bool {
	line = strings.ReplaceAll(line, "\t", " ") + " "
	if strings.HasPrefix(line, "- ") || strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "%YAML") {
		return true
	}
	key, _, found := strings.Cut(line, ": ")
	return found && !strings.ContainsAny(key, ",;:#") && !mentionsAddress(key)
}

// The patterns are compiled on first use, which spares a program that only ever
// sees good lists.
var (
	titlePattern = lazyPattern(`(?is)<(?:title|h1|message)\b[^>]*>([^<]+)`)
	tagPattern   = lazyPattern(`<[^>]*>?`)
)

func lazyPattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// pageTitle quotes what an error page has to say.
func pageTitle(page []byte) string {
	if match := titlePattern().FindSubmatch(page); match != nil {
		return excerpt(match[1])
	}
	return excerpt(tagPattern().ReplaceAll(page, []byte(" ")))
}

// resemblesAddress reports whether word starts as an entry does, though it may
// be mistyped. Dates, times, versions and MAC addresses do not.
func resemblesAddress(word string) bool {
	if _, err := netip.ParsePrefix(word); err == nil {
		return true
	}
	if end := strings.IndexFunc(word, func(r rune) bool { return !strings.ContainsRune("0123456789abcdefABCDEF.:", r) }); end >= 0 {
		if word[end] == '/' && strings.Count(word[:end], ".") == 2 && strings.Trim(word[:end], "0123456789.") == "" {
			return true // 192.0.2/24
		}
		word = word[:end]
	}
	switch {
	case strings.Count(word, ":") >= 6:
		return true
	case strings.Contains(word, "::"):
		return word == "::" || strings.ContainsAny(word, "0123456789")
	}
	parts := strings.SplitN(word, ".", 4)
	return len(parts) == 4 && isNumber(parts[0]) && isNumber(parts[1])
}

// mentionsAddress reports whether any word of text resembles an address.
func mentionsAddress(text string) bool {
	return countAddresses(text) > 0
}

func countAddresses(text string) int {
	n := 0
	if strings.ContainsAny(text, ".:") {
		for word := range strings.FieldsFuncSeq(text, endsWord) {
			if resemblesAddress(word) {
				n++
			}
		}
	}
	return n
}

// holdsAddresses reports whether text is one or more entries and nothing else,
// as far as their looks go.
func holdsAddresses(text string) bool {
	found := false
	for word := range strings.FieldsFuncSeq(text, endsWord) {
		switch {
		case resemblesAddress(word):
			found = true
		case strings.HasPrefix(word, "#") || strings.HasPrefix(word, "//"):
			return found
		case !found || strings.Trim(word, "-–—") != "":
			return false
		}
	}
	return found
}

func endsWord(r rune) bool {
	return r == ',' || r == ';' || r == '|' || r == '"' || r == '\'' || isSpace(r)
}

func isNumber(s string) bool {
	return s != "" && strings.Trim(s, "0123456789") == ""
}

func isLetter(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z'
}
