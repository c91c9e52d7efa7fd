package sm

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestTheDefaultLabelIsTheProgramOrItsScript(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/bin/ingest -m x a.py":          "ingest",
		"/proc/self/exe":                     filepath.Base(executable),
		"":                                   filepath.Base(executable),
		"python-lsp a.py":                    "python-lsp",
		"python3":                            "python3",
		"python3 - a.py":                     "python3",
		"python3 -m":                         "python3",
		"python3 -uc code a.py":              "python3",
		"python3.13t -u /app/detect.py -m x": "detect.py",
		"python /venv/bin/gunicorn app:main": "gunicorn",
		"python -W ignore -Ximporttime -X dev -- a.py":       "a.py",
		"python --check-hash-based-pycs never w/__main__.py": "w",
		"pypy3 -um app.worker a.py":                          "app.worker",
		"python -mapp":                                       "app",
		"java -Xmx1g -cp lib -jar /opt/indexer.jar":          "indexer.jar",
		"node /usr/bin/serve a.js":                           "serve",
		"perl -e code":                                       "perl",
	} {
		if got := programName(strings.Split(line, " ")); got != want {
			t.Errorf("%q is labelled %q, want %q", line, got, want)
		}
	}
}

func TestALabelThatCannotBeShownIsRefused(t *testing.T) {
	for _, label := range []string{"a\x1b[2J", "a\n", "\u009b", "\u202e", "\xff", strings.Repeat("é", 32)} {
		_, err := Open(Options{Backing: Memfd, Label: label})
		testenv.WantError(t, err, mpool.ErrInvalid, "sm.label", "63 bytes")
		t.Setenv(labelVariable, label)
		_, err = Inherit()
		testenv.WantError(t, err, mpool.ErrInvalid, labelVariable)
	}
}

func FuzzAnyCommandLineGivesALabelThatIsAccepted(f *testing.F) {
	for _, line := range []string{"", "python\x00-um\x00app", "python3\x00-W", "java\x00-jar\x00a.jar", "\xff\x1b[2J", strings.Repeat("é", 40)} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		label := format.CleanLabel(programName(strings.Split(line, "\x00")))
		testenv.Must(t, checkLabel("sm.label", label))
		var info format.PeerInfo
		info.SetLabel(strings.Repeat("x", format.MaxLabel)) // of the slot's last peer
		if info.SetLabel(label); info.Label() != label || !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
			t.Errorf("the label %q is read back as %q", label, info.Label())
		}
	})
}
