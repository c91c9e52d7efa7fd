package param

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/big"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/spelling"
)

// Each named pool reads what it inherits again, so these keep the cost of a file linear.
const maxValueLength, maxItems = 4096, 100

var (
	sizeSpelling = regexp.MustCompile(`^\+?((?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d\d?)?) *(?:([kmgtp])i?)?(?:b|bytes?)?$`)
	percentage   = regexp.MustCompile(`^\+?(\d+(?:\.\d*)?|\.\d+) *%$`)
	leadingZero  = regexp.MustCompile(`^[+-]?0[\d_]`)
	spaceAtUnit  = regexp.MustCompile(` *(\pL+) *`)
	leadingDays  = regexp.MustCompile(`^([\d.]+)d(.*)$`)
	quoted       = regexp.MustCompile(`^(?:"([^"]*)"|'([^']*)')$`)

	errLeadingZero = errors.New("a leading zero could mean octal or decimal; leave it out")
	errNegative    = errors.New("it cannot be negative")
)

// parse reads text as a value of the Go type that p's getter returns. Numbers
// arrive as they were written, never as YAML or TOML would have read them.
func (p Param) parse(text string) (any, error) {
	if len(text) > maxValueLength {
		return nil, fmt.Errorf("a value may be at most %d bytes long", maxValueLength)
	}
	word := strings.ToLower(strings.TrimSpace(text))
	switch p.Type {
	case Bool:
		return parseBool(word)
	case Int:
		return parseInt(word)
	case Size:
		return parseSize(word)
	case Duration:
		return parseDuration(word)
	case FileMode:
		return parseFileMode(word)
	case List:
		return p.parseList(text)
	default:
		return p.choose(text)
	}
}

func parseBool(s string) (bool, error) {
	switch s {
	case "1", "true", "t", "yes", "y", "on", "enabled":
		return true, nil
	case "0", "false", "f", "no", "n", "off", "disabled":
		return false, nil
	}
	return false, errors.New("write true or false")
}

func parseInt(s string) (int, error) {
	if leadingZero.MatchString(s) {
		return 0, errLeadingZero
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(s, ".0"), 0, strconv.IntSize)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("it does not fit in %d bits", strconv.IntSize)
	case err != nil:
		return 0, errors.New("write a whole number")
	}
	return int(n), nil
}

func parseSize(s string) (int, error) {
	switch {
	case strings.HasPrefix(s, "-"):
		return 0, errNegative
	case strings.HasPrefix(s, "0x"):
		return parseInt(s)
	case leadingZero.MatchString(s):
		return 0, errLeadingZero
	case isPercentage(s):
		return parsePercentage(s, cgroup.Usable())
	}
	m := sizeSpelling.FindStringSubmatch(strings.ReplaceAll(s, "_", ""))
	size := new(big.Rat)
	if m != nil {
		size, _ = size.SetString(m[1])
	}
	if m == nil || size == nil {
		return 0, errors.New("write a size such as 4096, 64M, 1.5GiB or 25%")
	}
	if m[2] != "" {
		size.Mul(size, big.NewRat(1<<(10*(1+strings.Index("kmgtp", m[2]))), 1))
	} else if !size.IsInt() {
		return 0, errors.New("that is not a whole number of bytes; add a unit, as in 1.5G")
	}
	n := new(big.Int).Quo(size.Num(), size.Denom())
	if !size.IsInt() {
		n.Add(n, big.NewInt(1))
	}
	if n.Cmp(big.NewInt(math.MaxInt)) > 0 {
		return 0, fmt.Errorf("a size must be less than %s", quantity.Bytes(uint64(math.MaxInt)+1))
	}
	return int(n.Int64()), nil
}

func isPercentage(text string) bool { return strings.HasSuffix(strings.TrimSpace(text), "%") }

// parsePercentage rounds down to what pools round up to, so that shares of 100% fit together.
func parsePercentage(s string, memory int64) (int, error) {
	const grain = 64 << 10
	var percent float64
	if m := percentage.FindStringSubmatch(s); m != nil {
		percent, _ = strconv.ParseFloat(m[1], 64) // too many digits give +Inf
	}
	switch {
	case percent <= 0 || percent > 100:
		return 0, errors.New("write a percentage above 0 and up to 100, such as 25% or 12.5%")
	case memory == 0:
		return 0, errors.New("this system does not say how much memory it has; write a size such as 64M")
	}
	bytes := min(int64(float64(memory)*percent/100), math.MaxInt)
	return max(int(bytes)&^(grain-1), grain), nil // 0 would mean no limit
}

func parseDuration(s string) (time.Duration, error) {
	if s == "never" {
		return Never, nil
	}
	// Only a space beside a unit is layout: "1 5s" is not 15 seconds.
	s = spaceAtUnit.ReplaceAllString(s, "$1")
	days := "0"
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		days, s = m[1], cmp.Or(m[2], "0")
	}
	// The longest unit that package time reads is the hour.
	hourPerDay, errDays := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(s)
	switch {
	case d < 0:
		return 0, errNegative
	case err != nil || errDays != nil || hourPerDay > (Never-d)/24:
		return 0, errors.New("write a duration with its unit, such as 250ms, 30s, 1h30m or 7d, or never")
	}
	return 24*hourPerDay + d, nil
}

func parseFileMode(s string) (fs.FileMode, error) {
	// Tools that convert YAML to JSON turn 0640 into 416. Read as octal, that
	// would let everyone write, so the decimal forms of 0600 to 0777 are refused.
	if n, err := strconv.Atoi(s); err == nil && s[0] != '0' && n >= 0o600 && n <= 0o777 {
		return 0, fmt.Errorf(`this could be octal or decimal; write the mode in quotes with a leading zero, since a converter turns "%#o" into %d`, n, n)
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 9)
	if err != nil {
		return 0, errors.New("write permissions in octal, from 0000 to 0777")
	}
	return fs.FileMode(n), nil
}

func bracketed(text string) bool { return strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") }

// parseList takes only lists that read the same once their items are joined by
// commas, which is how they are shown and sent to plugins.
func (p Param) parseList(text string) ([]string, error) {
	text = strings.TrimSpace(text)
	if bracketed(text) {
		text = text[1 : len(text)-1]
	}
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = unquote(item); item == "" {
			continue
		}
		if item != unquote(item) {
			return nil, fmt.Errorf("the item %.80q has spaces or more quotes around it; remove them", item)
		}
		choice, err := p.choose(item)
		if err != nil {
			return nil, err
		}
		items = append(items, choice)
	}
	if len(items) > maxItems {
		return nil, fmt.Errorf("a list may have at most %d items", maxItems)
	}
	if bracketed(strings.Join(items, ",")) {
		return nil, errors.New("a list cannot hold lists; remove the inner brackets")
	}
	return items, nil
}

func unquote(s string) string { return quoted.ReplaceAllString(strings.TrimSpace(s), "$1$2") }

// expandHome does for "~/" what a shell would have done.
func expandHome(text string) (string, error) {
	if !strings.HasPrefix(text, "~/") {
		return text, nil
	}
	home, err := os.UserHomeDir()
	return home + text[1:], err
}

func (p Param) choose(text string) (string, error) {
	if len(p.Choices) == 0 {
		return expandHome(text)
	}
	for _, choice := range p.Choices {
		if spelling.Fold(choice) == spelling.Fold(strings.TrimSpace(text)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%.80q is not one of %s%s", text, strings.Join(p.Choices, ", "), spelling.Hint(text, p.Choices))
}
