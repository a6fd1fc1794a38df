package api

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own
)

// Window is when work may begin, such as "Sat 02:00-06:00 Europe/Berlin". It goes by the clock on the wall in that zone.
// The days may be a list or a range, such as "Mon-Fri,Sun", or be left out. A time that crosses midnight belongs to the day before it.
type Window string

// WindowTime is the layout in which messages say when a window opens.
const WindowTime = "Mon 2 Jan 15:04 -0700"

type openHours struct {
	days [7]bool
	// from and until are minutes after midnight.
	from, until int
	zone        *time.Location
}

var windowShape = regexp.MustCompile(`^(?:([A-Za-z][A-Za-z, -]*?) +)?(\d\d?):([0-5]\d) ?- ?(\d\d?):([0-5]\d)(?: +(\S+))?$`)

func (w Window) parse() (hours openHours, err error) {
	const example = `write it like "Sat 02:00-06:00 Europe/Berlin"`
	parts := windowShape.FindStringSubmatch(strings.TrimSpace(strings.ReplaceAll(string(w), "–", "-")))
	if parts == nil {
		return hours, fmt.Errorf("%q is not days, hours and a time zone; %s", w, example)
	}
	minutes := func(hour, minute string) int {
		h, _ := strconv.Atoi(hour) // both are digits
		m, _ := strconv.Atoi(minute)
		return 60*h + m
	}
	hours.from, hours.until = minutes(parts[2], parts[3]), minutes(parts[4], parts[5])
	if hours.from >= 24*60 || hours.until > 24*60 || hours.from == hours.until {
		return hours, fmt.Errorf("%q needs two different times from 00:00 to 24:00", w)
	}
	// Local would be whichever zone the worker is in.
	if hours.zone, err = time.LoadLocation(parts[6]); err != nil || parts[6] == "" || parts[6] == "Local" {
		return hours, fmt.Errorf("%q must end with a time zone, such as UTC or Europe/Berlin", w)
	}
	hours.days, err = parseDays(parts[1])
	return hours, err
}

func parseDays(list string) (days [7]bool, err error) {
	if list = strings.ToLower(strings.ReplaceAll(list, " ", "")); list == "" || list == "daily" {
		list = "sun-sat"
	}
	for span := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		from, to := weekday(first), weekday(last)
		if from < 0 || to < 0 {
			return days, fmt.Errorf("%q is not a day or a range of days; write Sat, Sat,Sun or Mon-Fri", span)
		}
		for n := range (to-from+7)%7 + 1 {
			days[(from+n)%7] = true
		}
	}
	return days, nil
}

func weekday(name string) int {
	for day := range 7 {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(time.Weekday(day).String()), name) {
			return day
		}
	}
	return -1
}

func (h openHours) contain(t time.Time) bool {
	t = t.In(h.zone)
	minute, day := 60*t.Hour()+t.Minute(), t.Weekday()
	if h.from < h.until {
		return h.days[day] && h.from <= minute && minute < h.until
	}
	return h.days[day] && minute >= h.from || h.days[(day+6)%7] && minute < h.until
}

// Opens returns now if the window is open or empty, and otherwise the time when it next is. The window must be valid.
func (w Window) Opens(now time.Time) time.Time {
	hours, err := w.parse()
	if err != nil || hours.contain(now) {
		return now
	}
	// Minute by minute, since a change of daylight saving skips some times on the wall and repeats others.
	next := now.Truncate(time.Minute)
	for !hours.contain(next) {
		next = next.Add(time.Minute)
	}
	return next.In(hours.zone)
}
