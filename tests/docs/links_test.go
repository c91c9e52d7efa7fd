package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, p := range manual(t) {
		for _, link := range p.links {
			if err := checkLink(repository, p.path, link); err != nil {
				t.Errorf("%s: link %s: %v", p.path, link, err)
			}
		}
	}
}

func TestABrokenLinkIsCaught(t *testing.T) {
	for link, resolves := range map[string]bool{
		"../README.md":                true,
		"../README.md#the-smsize-key": true,
		"../README.md#again-1":        true,
		"../docs/":                    true,
		"#top":                        true,
		"https://example.com/a.md":    true,
		"README.md":                   false,
		"../README.md#again-2":        false,
		"#bottom":                     false,
		"../../README.md":             false,
	} {
		files := fstest.MapFS{
			"README.md": {Data: []byte("# The `sm.size` key\n## Again\n## Again\n")},
			"docs/a.md": {Data: []byte("# Top\n| a |\n|---|\n| [text](" + link + ") |\n")},
		}
		p := mustReadPage(t, files, "docs/a.md")
		if err := checkLink(files, p.path, p.links[0]); (err == nil) != resolves {
			t.Errorf("%s: got %v, want it to resolve: %t", link, err, resolves)
		}
	}
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)

func checkLink(files fs.FS, from, link string) error {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "" || u.Host != "" {
		return err
	}
	target := from
	if u.Path != "" {
		target = path.Join(path.Dir(from), u.Path)
	}
	if _, err := fs.Stat(files, target); err != nil || u.Fragment == "" || path.Ext(target) != ".md" {
		return err
	}
	p, err := readPage(files, target)
	if err != nil {
		return err
	}
	// Anchors are made as GitHub makes them, with a number on each repeat.
	seen := map[string]int{}
	for _, heading := range p.headings {
		anchor := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		if anchor == u.Fragment {
			return nil
		}
	}
	return fmt.Errorf("%s has no such heading", target)
}
