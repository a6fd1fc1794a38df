package view

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALineIsClippedByTheCellsThatItFills(t *testing.T) {
	assert.Equal(t, "node01", clip("node01", 6))
	assert.Equal(t, "東京…", clip("東京の棚", 6))
	assert.Equal(t, `a\x1b…`, clip("a\x1b[2J", 6))
}
