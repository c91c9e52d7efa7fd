package syntax

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
)

// tidy undoes what editors and web pages do to text. A byte-order mark in the
// middle comes of joining files, and a final Ctrl-Z of doing so on Windows.
var tidy = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\u00a0", " ")

// decode returns a file's text in UTF-8 with plain newlines. Bytes of another
// encoding become U+FFFD, which does no harm in a comment.
func decode(data []byte) (string, error) {
	var order binary.ByteOrder
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		order = binary.BigEndian
	}
	text := strings.ToValidUTF8(string(data), "\ufffd")
	if order != nil {
		if len(data)%2 != 0 {
			return "", errors.New("the file begins as UTF-16 but has an odd length; save it as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	if strings.ContainsRune(text, 0) {
		return "", errors.New("the file is not text in UTF-8 or UTF-16")
	}
	return strings.TrimSuffix(tidy.Replace(text), "\x1a"), nil
}

var quotes = [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}}

// Unquote removes the space around s, and one pair of quotes around all of it.
func Unquote(s string) string {
	s = strings.TrimSpace(s)
	for _, q := range quotes {
		if rest, ok := strings.CutPrefix(s, q[0]); ok {
			if inside, after, closed := strings.Cut(rest, q[1]); closed && after == "" {
				return inside
			}
		}
	}
	return s
}
