package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// bench takes measures on one kind of store.
type bench struct {
	store string
	out   io.Writer
}

func (b bench) printf(title, format string, args ...any) {
	must(fmt.Fprintf(b.out, "%-8s  %-34s  %s\n", b.store, title, fmt.Sprintf(format, args...)))
}

// An entry is one side of a comparison.
type entry struct {
	name    string
	measure func() float64
}

// onEmpty returns a measure that gets a new database each time.
func (b bench) onEmpty(ctx context.Context, open opener, measure func(context.Context, contender) float64) func() float64 {
	return func() float64 {
		db := openDatabase(ctx, b.store)
		defer db.close()
		return measure(ctx, open(ctx, db))
	}
}

// onSides returns an entry for each of the named sides.
func (b bench) onSides(ctx context.Context, workers int, measure func(context.Context, contender) float64, names ...string) (entries []entry) {
	for _, side := range names {
		entries = append(entries, entry{side, b.onEmpty(ctx, openerOf(side, workers), measure)})
	}
	return entries
}

func isRiver(name string) bool { return name == plainRiver || name == uniqueRiver }

// wanted reports whether the flags choose a row.
func wanted(title, name string) bool {
	return (*peer || !isRiver(name)) && must(regexp.MatchString(*only, title+": "+name))
}

// compare measures entries in turns, with another going first in each round.
func (b bench) compare(title string, entries ...entry) {
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !wanted(title, e.name) })
	samples := make([]sample, len(entries))
	for round := range *rounds {
		for turn := range entries {
			i := (round + turn) % len(entries)
			samples[i] = append(samples[i], entries[i].measure())
		}
	}
	for i, e := range entries {
		b.printf(title, "%-18s %v%s", e.name, samples[i], ratios(entries, samples, i))
		title = ""
	}
}

// ratios gives entry i's figure over each of River's or, if there are none, over the first.
func ratios(entries []entry, samples []sample, i int) (text string) {
	if isRiver(entries[i].name) {
		return ""
	}
	for j, e := range entries {
		if isRiver(e.name) {
			text += fmt.Sprintf("  %.2f of [%s]", samples[i].median()/samples[j].median(), e.name)
		}
	}
	if text == "" && i > 0 && samples[0].median() != 0 {
		text = fmt.Sprintf("  ratio %.2f", samples[i].median()/samples[0].median())
	}
	return text
}

type sample []float64

func (s sample) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s sample) String() string {
	digits := 0
	if s.median() < 100 {
		digits = 1
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", digits, s.median(), digits, slices.Min(s), digits, slices.Max(s))
}
