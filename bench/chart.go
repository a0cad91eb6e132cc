package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"strconv"
)

// drawChart draws how many times better Caravan is on each figure, on a logarithmic scale.
func drawChart(rows []row) []byte {
	const width, top, step, left, decade = 820, 52, 22, 330, 100
	opens := func(i int) bool { return i == 0 || rows[i].section != rows[i-1].section }
	bottom := top
	for i := range rows {
		bottom += step
		if opens(i) {
			bottom += step
		}
	}
	svg := new(bytes.Buffer)
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1f2933" role="img">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
<text x="16" y="28" font-size="15" font-weight="bold">How many times better Caravan is than Nomad on the same work</text>
`, width, bottom+30)
	for power := range 4 {
		x := left + power*decade
		fmt.Fprintf(svg, `<path d="M%d %dV%d" stroke="#d9dee4"/><text x="%[1]d" y="%[4]d" text-anchor="middle" fill="#66717e">%[5]d×</text>`+"\n",
			x, top-8, bottom, bottom+18, int(math.Pow10(power)))
	}
	y := top
	for i, r := range rows {
		if opens(i) {
			fmt.Fprintf(svg, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y+15, html.EscapeString(r.section))
			y += step
		}
		ratio := r.nomad / r.caravan
		length := max(1, decade*math.Log10(ratio))
		fmt.Fprintf(svg, `<text x="28" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="16" rx="2" fill="#1f7a6d"/>`,
			y+13, html.EscapeString(r.name), left, y, length)
		fmt.Fprintf(svg, `<text x="%.0f" y="%d"><tspan font-weight="bold">%s×</tspan><tspan dx="8" fill="#66717e">%s against %s</tspan></text>`+"\n",
			left+length+8, y+13, rounded(ratio), rounded(r.caravan), rounded(r.nomad))
		y += step
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

// rounded keeps the digits that a rerun is likely to repeat.
func rounded(value float64) string {
	decimals := 0
	if value < 10 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
