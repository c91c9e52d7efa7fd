package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// In pixels.
const (
	chartWidth = 960
	peerLeft   = 280
	plotLeft   = 430
	plotRight  = 850
	plotTop    = 76
	rowHeight  = 17
)

// chart draws each measured row as a bar from parity to its ratio, on a log scale.
func chart(rows []row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.ratios == nil || slices.Min(r.ratios) <= 0 })
	low, high := 0.1, 2.0
	for _, r := range rows {
		low, high = min(low, slices.Min(r.ratios)), max(high, slices.Max(r.ratios), r.most)
		if r.most > 0 {
			low = min(low, r.most)
		}
	}
	x := func(ratio float64) float64 {
		return plotLeft + (plotRight-plotLeft)*math.Log(ratio/low)/math.Log(high/low)
	}
	var svg strings.Builder
	text := func(x, y float64, attributes, s string) {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(s))
	}
	box := func(x1, x2, middle, height float64, colour string) {
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", min(x1, x2), middle-height/2, math.Abs(x2-x1), height, colour)
	}
	plotHeight := float64(rowHeight * len(rows))
	height := plotTop + plotHeight + 30
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="11" fill="#222">`+"\n", chartWidth, height)
	box(0, chartWidth, height/2, height, "#fff")
	text(10, 24, `font-size="15" font-weight="bold"`, "mcapool's cost over the peer's: left of 1 is better")
	text(10, 43, "", "Bar: median of the rounds. Thin line: their range. Black tick: target. Blue: met. Orange: missed. Grey: no target.")
	for i := range rows {
		if i%2 == 0 {
			box(0, chartWidth, plotTop+rowHeight*(float64(i)+0.5), rowHeight, "#f4f4f4")
		}
	}
	for power := math.Ceil(math.Log10(low)); power <= math.Log10(high); power++ {
		at := x(math.Pow(10, power))
		box(at-0.5, at+0.5, plotTop+plotHeight/2, plotHeight, "#bbb")
		for _, y := range []float64{plotTop - 6, plotTop + plotHeight + 15} {
			text(at, y, `text-anchor="middle"`, number(math.Pow(10, power)))
		}
	}
	for i, r := range rows {
		y, ratio := plotTop+rowHeight*(float64(i)+0.5), median(r.ratios)
		text(10, y+4, "", r.work)
		text(peerLeft, y+4, "", r.peer)
		box(x(1), x(ratio), y, 10, map[string]string{met: "#5b9bd5", missed: "#ed8b33", "": "#aaa"}[r.verdict()])
		box(x(slices.Min(r.ratios)), x(slices.Max(r.ratios)), y, 1, "#333")
		if r.most > 0 {
			box(x(r.most)-1, x(r.most)+1, y, 14, "#000")
		}
		text(plotRight+12, y+4, "", number(ratio)+" "+strings.Trim(r.verdict(), "*"))
	}
	return svg.String() + "</svg>\n"
}
