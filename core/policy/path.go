package policy

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/peakquota/peakquota/core/internal/urlpath"
)

// A Path is a pattern of a setting such as paths or costs. A * at its end matches the rest of
// a path. Elsewhere a * is a whole segment and matches any one, so /orgs/*/ keeps its last slash.
type Path struct {
	Text string // in its canonical spelling
}

// Matches reports whether the pattern covers a path as it was sent, or cleaned of "//" and "..".
// Both are in lower case, without a trailing slash or ;parameters.
func (p Path) Matches(sent, cleaned string) bool {
	return matches(p.Text, sent) || matches(p.Text, cleaned)
}

func matches(pattern, spelling string) bool {
	if at := strings.Index(pattern, "/*/"); at >= 0 {
		rest, found := strings.CutPrefix(spelling, pattern[:at+1])
		segment, _, _ := strings.Cut(rest, "/")
		tail := pattern[at+2:]
		if tail == "/" {
			tail = ""
		}
		return found && rest != "" && matches(tail, rest[len(segment):])
	}
	if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
		return strings.HasPrefix(spelling, prefix) || spelling+"/" == prefix
	}
	return spelling == pattern
}

// Covers reports whether the pattern matches every path that other does.
func (p Path) Covers(other Path) bool {
	// No pattern has a literal *, so one that is left in an example stands for any text.
	if strings.HasSuffix(other.Text, "*") && (!strings.HasSuffix(p.Text, "*") || !matches(p.Text, other.Text)) {
		return false
	}
	return matches(p.Text, exampleOf(other, other))
}

// overlap reports whether some clean path matches both patterns.
func overlap(a, b Path) bool {
	return matches(a.Text, exampleOf(b, a)) || matches(b.Text, exampleOf(a, b))
}

// exampleOf returns a short path that p matches. It fills p's * segments with what other has there.
func exampleOf(p, other Path) string {
	segments, others := strings.Split(p.Text, "/"), strings.Split(other.Text, "/")
	for i := 0; i < len(segments)-1; i++ {
		if segments[i] == "*" && i < len(others) && strings.TrimSuffix(others[i], "*") != "" {
			segments[i] = strings.TrimSuffix(others[i], "*")
		}
	}
	example := strings.TrimSuffix(strings.Join(segments, "/"), "*")
	if example == "/" {
		return example
	}
	return strings.TrimSuffix(example, "/")
}

var (
	// foreignSyntax finds the templates and regular expressions of routers.
	foreignSyntax = regexp.MustCompile(`[{}]|/:|\.[*+]$|\$$`)
	misplacedStar = regexp.MustCompile(`[^/]\*.|\*[^/]|%2[aA]`)
	unprintable   = regexp.MustCompile(`\p{Cc}`)

	// needsEscape finds what a setting cannot hold as it is.
	needsEscape = regexp.MustCompile(`[%,?#{}$+:\pZ║]`)
)

// ParsePath reads one pattern of a setting such as paths.
func ParsePath(word string) (Path, error) { return parsePath(word) }

// FormatPath writes a pattern so that [ParsePath] reads it back.
func FormatPath(p Path) string { return formatPath(p) }

// parsePath refuses whatever would load and then match nothing.
func parsePath(word string) (Path, error) {
	if word == "*" {
		word = "/*"
	}
	stem, isPrefix := strings.CutSuffix(word, "*")
	decoded, err := url.PathUnescape(stem)
	problem := ""
	switch {
	case !strings.HasPrefix(word, "/"):
		problem = "does not start with /"
	case err != nil || !utf8.ValidString(decoded) || unprintable.MatchString(decoded):
		problem = "has a bad %-escape or a control character"
	case misplacedStar.MatchString(word):
		problem = "has a * that is neither a whole segment nor at its end"
	case strings.ContainsAny(stem, "?#") || strings.Contains(decoded, ";"):
		problem = "has a query, fragment or ;parameter, which are never matched"
	case foreignSyntax.MatchString(word):
		problem = "looks like a template or regular expression (to match such a character literally, percent-encode it)"
	}
	if problem != "" {
		return Path{}, errors.New(quote(word) + " " + problem)
	}
	if isPrefix {
		decoded += "*"
	}
	_, cleaned := urlpath.Spellings(decoded)
	if !isPrefix && strings.HasSuffix(cleaned, "*") {
		cleaned += "/"
	}
	return Path{Text: cleaned}, nil
}

// formatPath writes a pattern so that parsePath reads it back.
func formatPath(p Path) string {
	text := needsEscape.ReplaceAllStringFunc(p.Text, url.QueryEscape)
	text = strings.ReplaceAll(text, "+", "%20") // QueryEscape's space
	return strings.Replace(text, ".*", "%2E*", 1)
}

// parseEndpoint reads the one or two words of "[METHOD] <path>".
func parseEndpoint(words []string) (string, Path, error) {
	method := ""
	if len(words) == 2 {
		parsed, err := parseMethod(words[0])
		if err != nil {
			return "", Path{}, err
		}
		method = parsed
	}
	pattern, err := parsePath(words[len(words)-1])
	return method, pattern, err
}

func formatEndpoint(method string, p Path) string {
	return strings.TrimSpace(method + " " + formatPath(p))
}

func (o *option) paths() []Path {
	var texts []string
	for _, word := range o.words() {
		p, err := parsePath(word)
		o.check(err)
		texts = append(texts, p.Text)
	}
	var paths []Path
	for _, text := range sortedSet(texts) {
		paths = append(paths, Path{Text: text})
	}
	return paths
}
