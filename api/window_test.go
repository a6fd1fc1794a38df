package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
)

func TestWindowOpens(t *testing.T) {
	for _, c := range []struct{ name, window, now, opens string }{
		{"it is open", "Sat 02:00-06:00 Europe/Berlin", "2027-01-02T01:00:00Z", "2027-01-02T01:00:00Z"},
		{"its end is outside it", "Sat 02:00-06:00 Europe/Berlin", "2027-01-02T05:00:00Z", "2027-01-09T01:00:00Z"},
		{"summer time has begun since the last", "Sat 02:00-06:00 Europe/Berlin", "2027-03-27T05:00:00Z", "2027-04-03T00:00:00Z"},
		{"its start is skipped", "Sun 02:00-06:00 Europe/Berlin", "2027-03-27T12:00:00Z", "2027-03-28T01:00:00Z"},
		{"it ends by the new clock", "Sun 02:00-06:00 Europe/Berlin", "2027-03-28T04:00:00Z", "2027-04-04T00:00:00Z"},
		{"all of it is skipped", "Sun 02:00-02:30 Europe/Berlin", "2027-03-27T12:00:00Z", "2027-04-04T00:00:00Z"},
		{"its hour comes twice", "Sun 02:00-02:30 Europe/Berlin", "2027-10-31T00:45:00Z", "2027-10-31T01:00:00Z"},
		{"it crosses midnight", "fri 22:00 - 2:00 UTC", "2027-01-02T01:59:00Z", "2027-01-02T01:59:00Z"},
		{"days wrap around the week", "Sat-Mon,Wed 10:00-11:00 UTC", "2027-01-04T11:00:00Z", "2027-01-06T10:00:00Z"},
	} {
		now, err := time.Parse(time.RFC3339, c.now)
		require.NoError(t, err)
		assert.Empty(t, (&api.MaintainInput{Node: "n", Reboot: true, Window: api.Window(c.window)}).Validate(), c.name)
		assert.Equal(t, c.opens, api.Window(c.window).Opens(now).UTC().Format(time.RFC3339), c.name)
	}
}

func TestWindowThatIsUnclearIsRefused(t *testing.T) {
	for window, words := range map[api.Window]string{
		"Sat 02:00-06:00":       "must end with a time zone",
		"Sat 02:00-06:00 Local": "must end with a time zone",
		"Sat 02:00-02:00 UTC":   "two different times",
		"Sat 02:00-25:00 UTC":   "two different times",
		"Sa 02:00-06:00 UTC":    "is not a day",
		"at night":              "write it like",
	} {
		assert.ErrorContains(t, (&api.MaintainInput{Node: "n", Reboot: true, Window: window}).Validate().Err(), words, window)
	}
}
