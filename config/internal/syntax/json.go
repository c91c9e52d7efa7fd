package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Both match strings first, so that nothing inside one is touched.
var (
	jsonComment   = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"?|//.*|#.*|(?s:/\*.*?(?:\*/|$))`)
	jsonLastComma = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"?|,\s*[\]}]`)
)

// plainJSON blanks out comments and trailing commas, keeping every offset.
func plainJSON(text string) []byte {
	data := []byte(text)
	for _, m := range jsonComment.FindAllIndex(data, -1) {
		found := string(data[m[0]:m[1]])
		unclosed := strings.HasPrefix(found, "/*") && !strings.HasSuffix(found[2:], "*/")
		if found[0] != '"' && !unclosed {
			copy(data[m[0]:], strings.Repeat(" ", len(found)))
		}
	}
	for _, m := range jsonLastComma.FindAllIndex(data, -1) {
		if data[m[0]] == ',' {
			data[m[0]] = ' '
		}
	}
	return data
}

func (r *reader) readJSON(text string) {
	data := plainJSON(text)
	if len(bytes.TrimSpace(data)) == 0 {
		return
	}
	// Unmarshal places a syntax error exactly, which a stream of tokens does not.
	err := json.Unmarshal(data, new(json.RawMessage))
	if err == nil {
		d := json.NewDecoder(bytes.NewReader(data))
		d.UseNumber()
		if first, _ := d.Token(); first != json.Delim('{') {
			r.fault(r.lineAt(int(d.InputOffset())-1), "a JSON file holds one object, in braces")
			return
		}
		err = r.jsonObject(d, nil)
	}
	if err != nil {
		line := 0
		if at, ok := errors.AsType[*json.SyntaxError](err); ok {
			line = r.lineAt(int(at.Offset) - 1)
		}
		r.fault(line, "not valid JSON: %v", err)
	}
}

// jsonObject reads from after an opening brace to after its closing one.
func (r *reader) jsonObject(d *json.Decoder, path []string) error {
	for d.More() && !r.stopped {
		key, err := d.Token()
		if err != nil {
			return err
		}
		line := r.lineAt(int(d.InputOffset()) - 1)
		if inner, ok := r.descend(path, fmt.Sprint(key), line); ok {
			err = r.jsonValue(d, inner, line)
		} else {
			err = d.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

func (r *reader) jsonValue(d *json.Decoder, path []string, line int) error {
	token, err := d.Token()
	if err != nil {
		return err
	}
	switch token {
	case json.Delim('{'):
		r.emit(Entry{Path: path, Empty: true, Line: line})
		return r.jsonObject(d, path)
	case json.Delim('['):
		return r.jsonArray(d, path, line)
	case nil:
		r.emit(Entry{Path: path, Empty: true, Line: line})
	default:
		r.emit(Entry{Path: path, Text: fmt.Sprint(token), Line: line})
	}
	return nil
}

func (r *reader) jsonArray(d *json.Decoder, path []string, line int) error {
	var items []string
	plain := true
	for d.More() && r.spend(line, 0) {
		var item any
		if err := d.Decode(&item); err != nil {
			return err
		}
		switch item.(type) {
		case string, json.Number, bool:
			items = append(items, fmt.Sprint(item))
		default:
			plain = false
		}
	}
	if plain {
		r.emit(Entry{Path: path, Text: strings.Join(items, ","), Array: true, Line: line})
	} else {
		r.nestedArray(path, line)
	}
	_, err := d.Token()
	return err
}
