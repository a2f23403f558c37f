package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
)

// The chart's size, and the edges of its plot.
const (
	chartWidth, chartHeight = 760, 420
	plotLeft, plotRight     = 76.0, 540.0
	plotTop, plotBottom     = 76.0, 360.0
	labelHeight             = 19.0
)

// curve is a contender's line. It is labelled at its end, so colour is only a help.
type curve struct {
	name, label, colour string
	width               float64
}

var curves = []curve{
	{netipxRebuild, "netipx, rebuilt", "#b3470c", 2},
	{netipxEdit, "netipx, edited", "#8a6500", 2},
	{bartAggregate, "bart, aggregated", "#7d46c9", 2},
	{ours, ours, "#0962cf", 3.5},
}

func (b *bench) writeChart(path string) error {
	var results []result
	for _, n := range b.sizes() {
		r, err := b.measure(oneChange, input{n: n})
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	return os.WriteFile(path, chart(b.sizes(), results), 0o644)
}

// chart draws time against size, both on log scales. It has its own background,
// so that it reads the same on a light page and on a dark one.
func chart(sizes []int, results []result) []byte {
	low, high := math.Inf(1), math.Inf(-1) // powers of ten
	for _, r := range results {
		for _, c := range curves {
			power := math.Log10(r.of(c.name))
			low, high = min(low, math.Floor(power)), max(high, math.Floor(power)+1)
		}
	}
	x := func(n int) float64 {
		first, last := float64(sizes[0]), float64(sizes[len(sizes)-1])
		return plotLeft + (plotRight-plotLeft)*math.Log(float64(n)/first)/math.Log(last/first)
	}
	y := func(seconds float64) float64 {
		return plotBottom - (plotBottom-plotTop)*(math.Log10(seconds)-low)/(high-low)
	}

	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	const title = "The cost of one address change, against the size of the fleet"
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#454c54">`, chartWidth, chartHeight)
	draw(`<title>%s</title>`, title)
	draw(`<rect x="0.5" y="0.5" width="%d" height="%d" rx="8" fill="#fff" stroke="#d0d7de"/>`, chartWidth-1, chartHeight-1)
	draw(`<text x="24" y="32" font-size="17" font-weight="bold" fill="#1f2328">%s</text>`, title)
	draw(`<text x="24" y="53">Time to a new coalesced set of scattered IPv4 addresses. Log scales; lower is better.</text>`)
	for power := low; power <= high; power++ {
		seconds := math.Pow(10, power)
		draw(`<path d="M%g %.1fH%g" stroke="#e4e8ec"/>`, plotLeft, y(seconds), plotRight)
		draw(`<text x="%g" y="%.1f" text-anchor="end">%s</text>`, plotLeft-10, y(seconds)+4, duration(seconds))
	}
	for _, n := range sizes {
		draw(`<text x="%.1f" y="%g" text-anchor="middle">%s</text>`, x(n), plotBottom+22, number(float64(n)))
	}
	draw(`<text x="%g" y="%g" text-anchor="middle">units, each on its own machine</text>`, (plotLeft+plotRight)/2, plotBottom+44)

	end, labelY := results[len(results)-1], math.Inf(-1)
	slowestFirst := slices.Clone(curves)
	slices.SortFunc(slowestFirst, func(a, b curve) int { return cmp.Compare(end.of(b.name), end.of(a.name)) })
	for _, c := range slowestFirst {
		var points []byte
		for i, r := range results {
			points = fmt.Appendf(points, " %.1f,%.1f", x(sizes[i]), y(r.of(c.name)))
			draw(`<circle cx="%.1f" cy="%.1f" r="%g" fill="%s"/>`, x(sizes[i]), y(r.of(c.name)), c.width+1.5, c.colour)
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="%g"/>`, points[1:], c.colour, c.width)
		labelY = max(y(end.of(c.name))+4, labelY+labelHeight)
		draw(`<text x="%g" y="%.1f" fill="%s"><tspan font-weight="bold">%s</tspan>: %s</text>`, plotRight+14, labelY, c.colour, c.label, duration(end.of(c.name)))
	}
	draw(`</svg>`)
	return svg.Bytes()
}
