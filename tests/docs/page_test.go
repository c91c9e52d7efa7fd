package docs

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const root = "../.."

var repository = os.DirFS(root)

// page is what the tests need to know of a Markdown file.
type page struct {
	path     string
	blocks   []block
	links    []string
	headings []string
}

type block struct {
	line                   int
	language, source, text string
}

var sourceComment = regexp.MustCompile(`^\s*<!--\s*source:\s*(\S+)\s*-->\s*$`)

func readPage(files fs.FS, name string) (page, error) {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return page{}, err
	}
	p := page{path: name}
	tree := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(data))
	err = ast.Walk(tree, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			p.headings = append(p.headings, string(node.Lines().Value(data)))
		case *ast.FencedCodeBlock:
			b := block{language: strings.ToLower(string(node.Language(data))), text: string(node.Lines().Value(data))}
			if node.Info != nil {
				b.line = 1 + bytes.Count(data[:node.Info.Segment.Start], []byte("\n"))
			}
			if comment, ok := node.PreviousSibling().(*ast.HTMLBlock); ok {
				if match := sourceComment.FindSubmatch(comment.Lines().Value(data)); match != nil {
					b.source = string(match[1])
				}
			}
			p.blocks = append(p.blocks, b)
		}
		return ast.WalkContinue, nil
	})
	return p, err
}

func mustReadPage(t *testing.T, files fs.FS, name string) page {
	t.Helper()
	p, err := readPage(files, name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// manual returns the Markdown files at the root and under docs/.
func manual(t *testing.T) []page {
	t.Helper()
	var pages []page
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && !strings.HasPrefix(name+"/", "docs/"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages = append(pages, mustReadPage(t, repository, name))
		}
		return nil
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	return pages
}
