package view

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFitDropsColumnsAndThenCuts(t *testing.T) {
	table := [][]string{{"NAME", "STATUS", "TAGS"}, {"a-very-long-hostname", "Ready", "x,y"}, {"漢字\x1b", "New", ""}}
	assert.Equal(t, []string{"NAME                  STATUS  TAGS", "a-very-long-hostname  Ready   x,y", `漢字\x1b              New`}, align(fit(table, 2, 34)))
	assert.Equal(t, []string{"NAME                  STATUS", "a-very-long-hostname  Ready", `漢字\x1b              New`}, align(fit(table, 2, 33)))
	assert.Equal(t, []string{"NAME          STATUS", "a-very-long…  Ready", `漢字\x1b      New`}, align(fit(table, 2, 20)))
}
