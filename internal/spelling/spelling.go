// Package spelling finds the name that someone probably meant.
package spelling

import (
	"regexp"
	"strings"
)

var validName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

// IsName reports whether a component, a registrar or a plugin may be called s.
func IsName(s string) bool { return validName.MatchString(s) }

// Fold returns the form in which names are compared: lower case, with "." and
// "-" as "_", which is all that the name of an environment variable can hold.
func Fold(name string) string { return underscores.Replace(strings.ToLower(name)) }

var underscores = strings.NewReplacer(".", "_", "-", "_")

// Nearest returns the first of the names that are closest to word, or "" if
// there are none.
func Nearest(word string, names []string) string {
	best, least := "", 0
	for _, name := range names {
		if d := Distance(word, name); best == "" || d < least {
			best, least = name, d
		}
	}
	return best
}

// Hint returns "; did you mean NAME?" if word is a near miss of one of names, or "".
func Hint(word string, names []string) string {
	if near := Nearest(word, names); near != "" && NearMiss(word, near) {
		return "; did you mean " + near + "?"
	}
	return ""
}

// NearMiss reports whether word is more likely a slip for name than a name of
// its own. Two letters are too few to tell: "rx" is no slip for "tx".
func NearMiss(word, name string) bool {
	d, longer := Distance(word, name), max(len(word), len(name))
	return d == 1 && longer >= 3 || d == 2 && longer >= 8
}

// Distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn one folded name into the other.
func Distance(x, y string) int {
	a, b := []rune(Fold(x)), []rune(Fold(y))
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, above, row = above, row, older
		row[0] = i + 1
		for j := range b {
			d := above[j]
			if a[i] != b[j] {
				d = 1 + min(d, above[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				d = min(d, older[j-1]+1)
			}
			row[j+1] = d
		}
	}
	return row[len(b)]
}
