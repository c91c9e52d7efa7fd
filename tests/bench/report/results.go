package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A series is one figure of one benchmark, which is named without "Benchmark".
type series struct{ name, unit string }

type results struct {
	config map[string]string    // from lines such as "cpu: ..."
	values map[series][]float64 // one for each round
	order  []series
}

var processorSuffix = regexp.MustCompile(`-\d+$`)

func parse(output string) (results, error) {
	r := results{config: map[string]string{}, values: map[series][]float64{}}
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 0:
		case fields[0] == "FAIL" || strings.Contains(line, "--- FAIL"):
			return r, fmt.Errorf("the run failed: %s", strings.TrimSpace(line))
		case strings.HasSuffix(fields[0], ":"):
			r.config[strings.TrimSuffix(fields[0], ":")] = strings.Join(fields[1:], " ")
		case strings.HasPrefix(line, "Benchmark"):
			name := processorSuffix.ReplaceAllString(strings.TrimPrefix(fields[0], "Benchmark"), "")
			for i := 2; i+1 < len(fields); i += 2 {
				value, err := strconv.ParseFloat(fields[i], 64)
				if err != nil {
					return r, fmt.Errorf("%s: %w", name, err)
				}
				s := series{name, fields[i+1]}
				if r.values[s] == nil {
					r.order = append(r.order, s)
				}
				r.values[s] = append(r.values[s], value)
			}
		}
	}
	if len(r.order) == 0 {
		return r, errors.New("no benchmark results: run make bench")
	}
	return r, nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
