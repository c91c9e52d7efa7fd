package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/sm"
)

// figures are the results of a trial, by unit.
type figures map[string]float64

// runTrial is b.Run for a measurement that sets its own length. It is taken once
// for each -count, whatever -benchtime says, so the iteration count means nothing.
func runTrial(b *testing.B, name string, measure func(*testing.B) figures) {
	b.Helper()
	var results figures
	b.Run(name, func(b *testing.B) {
		if b.N == 1 { // every count begins with a single iteration
			results = measure(b)
		}
		b.ReportMetric(0, "ns/op")
		for unit, value := range results {
			b.ReportMetric(value, unit)
		}
	})
}

// runFreshTrial is runTrial in a process that has done nothing else.
func runFreshTrial(b *testing.B, name string, measure func(*testing.B) figures) {
	b.Helper()
	runTrial(b, name, func(b *testing.B) figures {
		if testenv.Role() == "trial" {
			must(b, json.NewEncoder(os.NewFile(3, "report")).Encode(measure(b)))
			return nil
		}
		var output strings.Builder
		child, report := startAgain(b, "trial", &output)
		var results figures
		err := json.NewDecoder(report).Decode(&results)
		if err := errors.Join(err, child.Wait(), report.Close()); err != nil {
			b.Fatalf("the fresh process: %v\n%s", err, &output)
		}
		return results
	})
}

// startAgain runs b alone in a child, and returns what that writes to descriptor 3.
func startAgain(b *testing.B, role string, output *strings.Builder, args ...string) (*exec.Cmd, *os.File) {
	b.Helper()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(b.Name()), "/", "$/^") + "$"
	flags := []string{"-test.run=^$", "-test.bench=" + pattern, "-test.benchtime=1x", fmt.Sprint("-test.short=", testing.Short())}
	child := testenv.Child(b, role, append(flags, args...)...)
	report, theirs, err := os.Pipe()
	must(b, err)
	child.ExtraFiles, child.Stdout, child.Stderr = []*os.File{theirs}, output, output
	must(b, errors.Join(child.Start(), theirs.Close()))
	return child, report
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// scaledDown is a size or a time, of which -short takes a thirty-second.
func scaledDown[T ~int | ~int64](full T) T {
	if testing.Short() {
		return full / 32
	}
	return full
}

// statusBytes returns a size from /proc/self/status, such as VmRSS.
func statusBytes(b *testing.B, field string) float64 {
	b.Helper()
	return float64(pages.Status(b, field))
}

// trialSegment names this process's segment.
func trialSegment(size int) sm.Options {
	return sm.Options{Name: fmt.Sprint("bench-trial-", os.Getpid()), Size: size}
}

// joinSegment returns a peer that is finalized when b ends.
func joinSegment(b *testing.B, options sm.Options) mpool.Mpool {
	b.Helper()
	pool, err := sm.Open(options)
	if errors.Is(err, mpool.ErrNoMemory) {
		testenv.Missing(b, "room for the pool: %v", err)
	}
	return opened(b, pool, err).pool
}

// trialPool opens "anon" or "sm", to be finalized when b ends.
func trialPool(b *testing.B, component string, size int) mpool.Mpool {
	b.Helper()
	if component == "sm" {
		return joinSegment(b, trialSegment(size))
	}
	pool, err := anon.Open(anon.Options{Size: size})
	return opened(b, pool, err).pool
}
