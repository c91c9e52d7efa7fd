// Report turns the output of scripts/bench.sh into the generated parts of
// performance.md, and into performance.svg beside it.
//
//	report RESULTS DOCS-DIRECTORY
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const chartLink = "![Every ratio, as a bar](performance.svg)\n\n"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: report RESULTS DOCS-DIRECTORY")
	}
	if err := run(os.Stdout, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(summary io.Writer, resultsPath, docs string) error {
	pagePath := filepath.Join(docs, "performance.md")
	output, outputErr := os.ReadFile(resultsPath)
	old, pageErr := os.ReadFile(pagePath)
	if err := errors.Join(outputErr, pageErr); err != nil {
		return err
	}
	r, err := parse(string(output))
	if err != nil {
		return fmt.Errorf("%s: %w", resultsPath, err)
	}
	var rows []row
	for _, t := range targets() {
		rows = append(rows, t.judge(r))
	}
	parts := map[string]string{"hardware": hardware(r), "targets": chartLink + targetTable(worstVariants(rows))}
	for _, family := range []string{"Footprint", "Latency", "Application"} {
		parts[strings.ToLower(family)] = familyTables(r, family)
	}
	page := string(old)
	for name, text := range parts {
		if page, err = replacePart(page, name, text); err != nil {
			return fmt.Errorf("%s: %w", pagePath, err)
		}
	}
	fmt.Fprint(summary, targetTable(rows))
	for _, family := range []string{"Scale", "Stall", "Waiting"} {
		fmt.Fprint(summary, "\n", familyTables(r, family))
	}
	return errors.Join(
		os.WriteFile(pagePath, []byte(page), 0o666),
		os.WriteFile(filepath.Join(docs, "performance.svg"), []byte(chart(rows)), 0o666),
	)
}

func replacePart(page, name, text string) (string, error) {
	begin, end := "<!-- begin "+name+" -->", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("no %s followed by %s: put the markers back", begin, end)
	}
	return before + begin + "\n\n" + text + "\n" + end + after, nil
}
