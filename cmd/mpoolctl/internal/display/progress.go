package display

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Progress is a bar that counts bytes. Failing to draw it is never an error.
type Progress struct {
	bar *progressbar.ProgressBar // nil unless at a terminal
}

// NewProgress draws a bar on w if that is a terminal. Total is -1 if unknown.
func NewProgress(w io.Writer, total int64) Progress {
	if Terminal(w) == nil {
		return Progress{}
	}
	return Progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetWidth(30),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionThrottle(50*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
		// With an interval, a goroutine would go on drawing after Erase.
		progressbar.OptionSetSpinnerChangeInterval(0),
	)}
}

// Add counts n more bytes.
func (p Progress) Add(n int) {
	if p.bar != nil {
		_ = p.bar.Add(n)
	}
}

// Erase leaves the cursor at the start of an empty line.
func (p Progress) Erase() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
