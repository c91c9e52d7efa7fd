package syntax

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

var (
	yamlVersion  = regexp.MustCompile(`(?m)^(%YAML[ \t]+)1\.2\b`)
	tagDirective = regexp.MustCompile(`%TAG[ \t]+!.*`)
)

func (r *reader) readYAML() {
	// The parser searches the directives for each tag, and copies a prefix into it.
	if len(strings.Join(tagDirective.FindAllString(r.text, -1), "")) > maxTagDirectives {
		r.stop(0, "the %%TAG directives of a YAML file may be at most %d bytes in all", maxTagDirectives)
		return
	}
	// The parser refuses any version but 1.1. They differ in what values mean, which it is not asked.
	text := yamlVersion.ReplaceAllString(r.text, "${1}1.1")
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithPlugin(tabindent.New()))
	for err == nil {
		var doc yaml.Node // in which aliases are not expanded
		if err = loader.Load(&doc); err == nil {
			r.document(doc.Content[0], `a YAML file holds "key: value" lines, with a space after the colon`)
		}
	}
	switch at, ok := errors.AsType[*yaml.LoadError](err); {
	case errors.Is(err, io.EOF):
	case !ok:
		r.stop(0, "not valid YAML: %.200v", err)
	case at.Stage == yaml.ReaderStage:
		r.syntaxError(r.lineAt(at.Mark.Index), "not valid YAML: %.200s", at.Message)
	case at.ContextMsg == "" && strings.Contains(text, "\n\t") && strings.Contains(text, "\n "):
		r.syntaxError(at.Mark.Line, "not valid YAML: %.200s (the file is indented with both tabs and spaces; use spaces)", at.Message)
	case at.ContextMsg == "" || at.ContextMark.Line == at.Mark.Line:
		r.syntaxError(at.Mark.Line, "not valid YAML: %.200s", at.Message)
	case at.Stage == yaml.ScannerStage: // an open quote or a missing colon shows only later
		r.syntaxError(at.ContextMark.Line, "not valid YAML: %.200s %s", at.Message, at.ContextMsg)
	default:
		r.syntaxError(at.Mark.Line, "not valid YAML: %.200s %s that begins on line %d", at.Message, at.ContextMsg, at.ContextMark.Line)
	}
}
