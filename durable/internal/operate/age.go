package operate

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	agePart   = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+),? ?`)
	thousands = regexp.MustCompile(`[1-9]\d*\.\d{3}\b`) // 1.000 is a thousand in much of the world
	ageUnits  = map[time.Duration]string{
		time.Millisecond: "ms",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		day:              "d day days",
		7 * day:          "w wk wks week weeks",
		366 * day:        "y yr yrs year years", // the longest, so that nothing goes early
		31 * day:         "mo month months",
	}
)

// ParseAge reads a positive duration as people write one: "30d", "2 weeks", "1d12h".
// It decides what is deleted, so what could be read in two ways is refused.
func ParseAge(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.Join(strings.Fields(text), " "))
	var total float64
	var units []string
	for ok := true; ok && rest != ""; {
		part := agePart.FindStringSubmatch(rest)
		if ok = part != nil && unitOf(part[2]) > 0 && !thousands.MatchString(part[1]); ok {
			number, _ := strconv.ParseFloat(part[1], 64) // out of range is +Inf
			total += number * float64(unitOf(part[2]))
			units, rest = append(units, part[2]), rest[len(part[0]):]
		}
	}
	switch {
	case rest != "" || len(units) == 0:
		return 0, fmt.Errorf("%q is not an age; write a plain number and a unit, such as 30d, 12h or 2 weeks", text)
	case monthsOrMinutes(units):
		return 0, fmt.Errorf("in %q, m could be minutes or months; write min or mo", text)
	case total < 1 || total >= math.MaxInt64:
		return 0, fmt.Errorf("%q is out of range; want more than zero, and less than 290 years", text)
	}
	return time.Duration(total), nil
}

func unitOf(name string) time.Duration {
	for unit, names := range ageUnits {
		if strings.Contains(" "+names+" ", " "+name+" ") {
			return unit
		}
	}
	return 0
}

// monthsOrMinutes reports whether there is an "m" that is not in the place of a clock's minutes, as it is in "1h30m" and "5m30s".
func monthsOrMinutes(units []string) bool {
	for i, name := range units {
		afterHours := i > 0 && unitOf(units[i-1]) == time.Hour
		leadsSeconds := i == 0 && len(units) > 1 && unitOf(units[1]) == time.Second
		if name == "m" && !afterHours && !leadsSeconds {
			return true
		}
	}
	return false
}
