package main

import (
	"bytes"
	"html"
	"image/color"
	"regexp"

	"github.com/tdewolff/minify/v2"
	"github.com/tdewolff/minify/v2/css"
	"github.com/tdewolff/minify/v2/svg"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The pictures have no background, and use mid-tones that show on a light page
// and on a dark one.
var (
	grey   = color.NRGBA{0x73, 0x7c, 0x87, 0xff}
	red    = color.NRGBA{0xe0, 0x4f, 0x39, 0xff}
	amber  = color.NRGBA{0xb0, 0x7a, 0x00, 0xff}
	blue   = color.NRGBA{0x2f, 0x81, 0xe0, 0xff}
	purple = color.NRGBA{0x9a, 0x6a, 0xe0, 0xff}
)

const width = 620 // points; about as wide as a README

func faint(c color.NRGBA) color.NRGBA {
	c.A = 0x30
	return c
}

func lettering(c color.Color, size vg.Length) text.Style {
	return text.Style{
		Color:   c,
		Font:    font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		Handler: plot.DefaultTextHandler,
	}
}

// newPlot returns an empty plot in the house style.
func newPlot(title, x string) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.Text, p.Title.Padding, p.X.Label.Text = title, 8, x
	restyle := func(style *text.Style, size vg.Length) {
		style.Color, style.Font = grey, lettering(grey, size).Font
	}
	restyle(&p.Title.TextStyle, 12)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		restyle(&axis.Label.TextStyle, 11)
		restyle(&axis.Tick.Label, 10)
		axis.Color, axis.Tick.Color, axis.Tick.Length = grey, grey, 4
		axis.Padding, axis.Label.Padding = 0, 4
	}
	return p
}

// ticks marks an axis at these values.
func ticks(spell func(float64) string, values ...float64) (marks plot.ConstantTicks) {
	for _, value := range values {
		marks = append(marks, plot.Tick{Value: value, Label: spell(value)})
	}
	return marks
}

func line(points plotter.XYs, c color.Color, thickness vg.Length) *plotter.Line {
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: c, Width: thickness}}
}

// A note is text inside a plot. It starts at a point, or is centred on it.
type note struct {
	at      plotter.XY
	text    string
	colour  color.Color
	centred bool
}

// Plot implements plot.Plotter. Unlike plotter.Labels, a note moves no axis.
func (n note) Plot(c draw.Canvas, p *plot.Plot) {
	style := lettering(n.colour, 11)
	style.YAlign = text.YCenter
	if n.centred {
		style.XAlign = text.XCenter
	}
	x, y := p.Transforms(&c)
	c.FillText(style, vg.Point{X: x(n.at.X), Y: y(n.at.Y)}, n.text)
}

var (
	fontOfText = regexp.MustCompile(`font-family:[^"]*font-style:normal;`)
	rootTag    = regexp.MustCompile(`<svg [^>]*`)
)

// render draws plots side by side as a small SVG file.
func render(description string, height vg.Length, plots ...*plot.Plot) ([]byte, error) {
	canvas := vgsvg.New(width, height)
	tiles := draw.Tiles{Rows: 1, Cols: len(plots), PadX: 20, PadTop: 4, PadBottom: 4, PadLeft: 4, PadRight: 8}
	for i, tile := range plot.Align([][]*plot.Plot{plots}, tiles, draw.New(canvas))[0] {
		plots[i].Draw(tile)
	}
	var drawn bytes.Buffer
	if _, err := canvas.WriteTo(&drawn); err != nil {
		return nil, err
	}

	// Few readers have Liberation Sans. Name it once, with fonts of the same metrics.
	picture := fontOfText.ReplaceAllString(drawn.String(), "")
	picture = rootTag.ReplaceAllString(picture,
		`$0 font-family="Arial,Helvetica,Liberation Sans,sans-serif" stroke-linejoin="round"><title>`+html.EscapeString(description)+`</title`)

	minifier := minify.New()
	minifier.AddFunc("text/css", css.Minify)
	minifier.Add("image/svg+xml", &svg.Minifier{Precision: 4})
	return minifier.Bytes("image/svg+xml", []byte(picture))
}
