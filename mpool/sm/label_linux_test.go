package sm

import (
	"path/filepath"
	"strings"
	"testing"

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
