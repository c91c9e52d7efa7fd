package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

func hardware(r results) string {
	c := r.config
	return fmt.Sprintf("%s, %s cores, %s of memory, %s, %s. Rounds: %s.\n", c["cpu"], c["cores"], c["memory"], c["kernel"], c["go"], c["rounds"])
}

func targetTable(rows []row) string {
	var cells [][]string
	for _, r := range rows {
		var ours, theirs, ratio, spread, goal string
		if strings.HasSuffix(r.theirs.unit, "-B") {
			ours, theirs = byteSize(r.ourMedian), byteSize(r.theirMedian)
		} else if r.theirMedian > 0 {
			ours, theirs = duration(r.ourMedian), duration(r.theirMedian)
		}
		if r.ratios != nil {
			ratio, spread = number(median(r.ratios)), number(slices.Min(r.ratios))+"–"+number(slices.Max(r.ratios))
		}
		if r.most > 0 {
			goal = fmt.Sprintf("≤ %.3g", r.most)
		}
		if r.noAllocs {
			goal += ", 0 allocs"
		}
		if r.allocates {
			ours += ", allocates"
		}
		cells = append(cells, []string{r.work, r.peer, ours, theirs, ratio, spread, goal, r.verdict()})
	}
	return table([]string{"Work", "Peer", "Ours", "Peer's", "Ratio", "Range", "Target", "Result"}, 2, cells)
}

// familyTables shows the medians of a benchmark's cases. Its keys and its units
// become columns, and a case that shares no unit with those before starts a table.
func familyTables(r results, family string) string {
	type group struct{ names, units []string }
	var groups []group
	var names []string
	units := map[string][]string{}
	for _, s := range r.order {
		if strings.HasPrefix(s.name, family+"/") {
			names = appendNew(names, s.name)
			units[s.name] = append(units[s.name], s.unit)
		}
	}
	for _, name := range names {
		if len(groups) == 0 || !slices.ContainsFunc(units[name], func(u string) bool { return slices.Contains(groups[len(groups)-1].units, u) }) {
			groups = append(groups, group{})
		}
		g := &groups[len(groups)-1]
		g.names, g.units = append(g.names, name), appendNew(g.units, units[name]...)
	}
	if groups == nil {
		return "Not measured.\n"
	}
	var tables []string
	for _, g := range groups {
		tables = append(tables, caseTable(r, g.names, g.units))
	}
	return strings.Join(tables, "\n")
}

func caseTable(r results, names, units []string) string {
	var keys []string
	settings := map[[2]string]string{}
	for _, name := range names {
		for _, part := range strings.Split(name, "/")[1:] {
			key, value, _ := strings.Cut(part, "=")
			keys, settings[[2]string{name, key}] = appendNew(keys, key), value
		}
	}
	var cells [][]string
	for _, name := range names {
		var line []string
		for _, key := range keys {
			line = append(line, settings[[2]string{name, key}])
		}
		for _, unit := range units {
			line = append(line, figure(r.values[series{name, unit}], unit))
		}
		cells = append(cells, line)
	}
	header := slices.Clone(keys)
	for _, unit := range units {
		header = append(header, strings.NewReplacer("ns/op", "time", "-ns", "", "-B", "").Replace(unit))
	}
	return table(header, len(keys), cells)
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// table aligns the columns after the first labels to the right.
func table(header []string, labels int, cells [][]string) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(header) + "|" + strings.Repeat("---|", labels) + strings.Repeat("--:|", len(header)-labels) + "\n"
	for _, c := range cells {
		text += line(c)
	}
	return text
}

func figure(values []float64, unit string) string {
	switch {
	case values == nil:
		return ""
	case unit == "worst-ns":
		return duration(slices.Max(values))
	case unit == "ns/op" || strings.HasSuffix(unit, "-ns"):
		return duration(median(values))
	case strings.HasSuffix(unit, "-B"):
		return byteSize(median(values))
	}
	return number(median(values))
}

// number keeps three significant digits, and uses no exponent.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64) // it reads what %g writes
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func scaled(v, step float64, units ...string) string {
	for ; math.Abs(v) >= step && len(units) > 1; units = units[1:] {
		v /= step
	}
	return number(v) + " " + units[0]
}

func duration(ns float64) string { return scaled(ns, 1000, "ns", "µs", "ms", "s") }

func byteSize(n float64) string { return scaled(n, 1024, "B", "KiB", "MiB", "GiB") }

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
