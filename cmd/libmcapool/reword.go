//go:build linux && cgo && mcapool_library

package main

import (
	"context"
	"io/fs"
	"strconv"
	"strings"
)

// goWords has what Go's errors say, each with what C and Python say. The spaces keep a path from matching.
var goWords = func() *strings.Replacer {
	pairs := []string{
		context.DeadlineExceeded.Error(), "timed out",
		": " + fs.ErrNotExist.Error(), "",
		" (AllocContext in Go)", "",
		"Set mpool.", "parameter ",
		"parameter mpool.", "parameter ",
		"or use Alloc", "or allocate without a time-out",
		" DropOldest ", " drop_oldest ",
		" MaxDeliveries ", " max_deliveries ",
	}
	for name := range strings.FieldsSeq("Ack Buffer Depth Deregister Finalize Nack Open Realloc Register Share Topic Transfer Transient") {
		pairs = append(pairs, " "+name+" ", " "+strings.ToLower(name)+" ")
		pairs = append(pairs, " "+name+":", " "+strings.ToLower(name)+":")
		pairs = append(pairs, " "+name+",", " "+strings.ToLower(name)+",")
	}
	return strings.NewReplacer(pairs...)
}()

// reword leaves alone what is in quotes, which is the user's.
func reword(text string) string {
	var b strings.Builder
	for {
		before, _, _ := strings.Cut(text, `"`)
		b.WriteString(goWords.Replace(before))
		text = text[len(before):]
		quoted, err := strconv.QuotedPrefix(text)
		if err != nil {
			return b.String() + text
		}
		b.WriteString(quoted)
		text = text[len(quoted):]
	}
}
