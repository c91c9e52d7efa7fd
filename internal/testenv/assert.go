package testenv

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// Must ends the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// WantError ends the test unless err matches kind and its text has all the phrases.
func WantError(tb testing.TB, err, kind error, phrases ...string) {
	tb.Helper()
	if !errors.Is(err, kind) {
		tb.Fatalf("got %v, want %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(err), phrase) {
			tb.Fatalf("the error lacks %q: %v", phrase, err)
		}
	}
}
