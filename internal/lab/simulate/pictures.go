package main

import (
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/retry/retry/internal/lab/compare/report"
)

func asCount(value float64) string   { return report.Count(int(value)) }
func asSeconds(value float64) string { return fmt.Sprintf("%gs", value) }

// drawContention plots the writes that have arrived against time, for one
// contest under each of the curves.
func drawContention(contests []contest) ([]byte, error) {
	const title = "100 clients each update one row: lower is less work, further left is sooner"
	p := newPlot(title, "Time (log scale)")
	p.Y.Label.Text = "Writes received so far"
	p.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: faint(grey), Width: 0.5}})

	colours := []color.Color{red, amber, purple, blue}
	for i, run := range contests {
		points := runningTotal(run)
		end := points[len(points)-1]
		dot := &plotter.Scatter{XYs: plotter.XYs{end}, GlyphStyle: draw.GlyphStyle{Color: colours[i], Radius: 3, Shape: draw.CircleGlyph{}}}
		label := note{at: plotter.XY{X: end.X * 1.12, Y: end.Y}, text: curves[i].name, colour: colours[i]}
		if curves[i] == fullJitter { // equal jitter ends just to its right
			label.at, label.centred = plotter.XY{X: end.X, Y: end.Y - 140}, true
		}
		p.Add(line(points, colours[i], 1.6), dot, label)
	}

	p.X.Scale, p.X.Min, p.X.Max = plot.LogScale{}, 0.02, 220
	p.X.Tick.Marker = ticks(asSeconds, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
	p.Y.Min, p.Y.Max = 0, 2600
	p.Y.Tick.Marker = ticks(asCount, 0, 500, 1000, 1500, 2000, 2500)
	return render(title, 270, p)
}

// runningTotal returns the count of writes over time, less the points that are
// too close together to see.
func runningTotal(run contest) (points plotter.XYs) {
	slot := func(i int) float64 { return math.Floor(30 * math.Log(run.writes[i].Seconds())) }
	for i, at := range run.writes {
		if i == 0 || i == len(run.writes)-1 || slot(i-1) != slot(i+1) {
			points = append(points, plotter.XY{X: at.Seconds(), Y: float64(i + 1)})
		}
	}
	return points
}

// drawOverload plots load and successes against time, in a panel for each strategy.
func drawOverload(strategies []strategy, runs []timeline) ([]byte, error) {
	const top = 1150
	var panels []*plot.Plot
	for i, run := range runs {
		verdict := "never recovers"
		if after, ok := run.recovery(); ok {
			verdict = "recovers in " + after.String()
		}
		p := newPlot(strategies[i].name+": "+verdict, "")

		stall := line(plotter.XYs{{X: stallStart.Seconds(), Y: top}, {X: stallEnd.Seconds(), Y: top}}, nil, 0)
		stall.FillColor = faint(grey)
		limit := line(plotter.XYs{{X: 0, Y: capacity}, {X: seconds, Y: capacity}}, grey, 0.8)
		limit.Dashes = []vg.Length{3, 3}
		successes := line(perSecond(run.successes), blue, 1.4)
		successes.FillColor = faint(blue)
		p.Add(stall, limit, successes, line(perSecond(run.requests), red, 1.4))

		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, seconds, 0, top
		p.X.Tick.Marker = ticks(asSeconds, 0, 20, 40, 60)
		p.Y.Tick.Marker = ticks(asCount)
		panels = append(panels, p)
	}

	first := panels[0]
	first.Y.Label.Text = "Per second"
	first.Y.Tick.Marker = ticks(asCount, 0, 250, 500, 750, 1000)
	first.Add(
		note{at: plotter.XY{X: 16, Y: top - 50}, text: "← server stalls for 5s", colour: grey},
		note{at: plotter.XY{X: 38, Y: 760}, text: "requests received", colour: red, centred: true},
		note{at: plotter.XY{X: 38, Y: capacity + 65}, text: "capacity", colour: grey, centred: true},
		note{at: plotter.XY{X: 38, Y: 70}, text: "calls that succeed", colour: blue, centred: true},
	)
	return render("Requests and successful calls around a stall of the server", 215, panels...)
}

func perSecond(counts [seconds]int) (points plotter.XYs) {
	for second, count := range counts {
		points = append(points, plotter.XY{X: float64(second) + 0.5, Y: float64(count)})
	}
	return points
}
