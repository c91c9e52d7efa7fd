package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// In Churn the medians are equal, but sm is twice as slow in two rounds of three.
const sample = `cpu: Test CPU
BenchmarkChurn/pool=anon-2 1 1 ns/op
BenchmarkChurn/pool=sm-2 1 20 ns/op
BenchmarkChurn/pool=mimalloc-2 1 10 ns/op
BenchmarkChurn/pool=sm-2 1 40 ns/op
BenchmarkChurn/pool=mimalloc-2 1 20 ns/op
BenchmarkChurn/pool=sm-2 1 10 ns/op
BenchmarkChurn/pool=mimalloc-2 1 40 ns/op
BenchmarkRoundTrip/subscribers=1/size=64/pool=iceoryx-2 1 2000 ns/op
BenchmarkRoundTrip/subscribers=1/size=64/pool=sm-2 1 1000 ns/op
BenchmarkAllocFree/size=64/goroutines=1/pool=syncpool-2 1 20 ns/op 0 allocs/op
BenchmarkAllocFree/size=64/goroutines=1/pool=anon-2 1 5 ns/op 1 allocs/op
BenchmarkAllocFree/size=64/goroutines=1/pool=sm-2 1 10 ns/op 0 allocs/op
BenchmarkAllocFree/size=4096/goroutines=2/pool=syncpool-2 1 20 ns/op 0 allocs/op
BenchmarkAllocFree/size=4096/goroutines=2/pool=sm-2 1 30 ns/op 0 allocs/op
BenchmarkFootprint/work=empty/pool=anon-2 1 65536 committed-B
`

// generate runs the report on a copy of the manual's page.
func generate(t *testing.T, output string) (dir string, err error) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range map[string]string{"results": output, "performance.md": read(t, "../../../docs/performance.md")} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir, run(io.Discard, filepath.Join(dir, "results"), dir)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestThePageJudgesTheWorsePoolRoundByRound(t *testing.T) {
	dir, err := generate(t, sample)
	if err != nil {
		t.Fatal(err)
	}
	page := read(t, filepath.Join(dir, "performance.md"))
	for _, want := range []string{
		"# Performance\n",
		"Test CPU",
		"| mimalloc | 20 ns | 20 ns | 2 | 0.25–2 | ≤ 1.15 | **missed** |",
		"| jemalloc |  |  |  |  | ≤ 1.5 | not measured |",
		"| iceoryx | 1 µs | 2 µs | 0.5 | 0.5–0.5 | ≤ 0.5 | met |",
		"| 5 ns, allocates | 20 ns | 0.25 | 0.25–0.25 | ≤ 1, 0 allocs | **missed** |",
		"| sm: alloc + free, 4 KiB, 2 goroutines | sync.Pool | 30 ns |",
		"| empty | anon | 64 KiB |",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	svg := read(t, filepath.Join(dir, "performance.svg"))
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || !strings.Contains(svg, ">2 missed<") {
		t.Errorf("the chart lacks the missed row (error: %v):\n%s", err, svg)
	}
}

func TestAFailedOrEmptyRunIsRefused(t *testing.T) {
	for _, output := range []string{"", sample + "--- FAIL: BenchmarkChurn\n", "BenchmarkChurn-2 1 fast ns/op\n"} {
		if _, err := generate(t, output); err == nil {
			t.Errorf("no error for %q", output)
		}
	}
}

func TestOnlyTheTextBetweenMarkersIsReplaced(t *testing.T) {
	got, err := replacePart("a<!-- begin x -->old<!-- end x -->z", "x", "new\n")
	if want := "a<!-- begin x -->\n\nnew\n\n<!-- end x -->z"; got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	if _, err := replacePart("a<!-- begin x -->z", "x", "new\n"); err == nil {
		t.Error("no error for a missing marker")
	}
}
