package api

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// Size is a number of bytes, written as a string with a unit, such as "32GB" or "15GiB".
type Size int64

// Rest is the size of a partition or volume that takes all the room that is left. It is written "rest".
const Rest Size = -1

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)([a-z]*)$`)
	// Largest first, so that a size is written with the first unit that divides it.
	sizeUnits = []struct {
		name  string
		bytes int64
	}{
		{"PiB", 1 << 50}, {"PB", 1e15}, {"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9},
		{"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"kB", 1e3}, {"B", 1},
	}
)

// String writes the size exactly.
func (s Size) String() string {
	if s == Rest {
		return "rest"
	}
	for _, unit := range sizeUnits {
		if s != 0 && int64(s)%unit.bytes == 0 {
			return fmt.Sprintf("%d%s", int64(s)/unit.bytes, unit.name)
		}
	}
	return "0B"
}

// MarshalText writes the size exactly.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a size in any case and spacing. It guesses nothing: not a
// missing unit, not which of GB and GiB a bare G is, and not what a comma means.
func (s *Size) UnmarshalText(text []byte) error {
	compact := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if compact == "rest" || compact == "therest" {
		*s = Rest
		return nil
	}
	parts := sizePattern.FindStringSubmatch(compact)
	if parts == nil {
		return fmt.Errorf("%q is not a size; write a number with no comma and a unit, such as 32GB or 1.5TiB", text)
	}
	for _, unit := range sizeUnits {
		if !strings.EqualFold(unit.name, parts[2]) {
			continue
		}
		number, _ := new(big.Rat).SetString(parts[1])
		number.Mul(number, new(big.Rat).SetInt64(unit.bytes))
		bytes := new(big.Int).Quo(number.Num(), number.Denom())
		if !bytes.IsInt64() || bytes.Sign() == 0 || bytes.Int64() > 1<<56 {
			return fmt.Errorf("%q is out of range; a size is from 1B to 64PiB", text)
		}
		*s = Size(bytes.Int64())
		return nil
	}
	if letter := strings.ToUpper(parts[2]); len(letter) == 1 && strings.ContainsAny(letter, "KMGTP") {
		return fmt.Errorf("%q could mean %sB (powers of 1000) or %siB (powers of 1024); write one of those", text, parts[1]+letter, parts[1]+letter)
	}
	return fmt.Errorf("%q needs a unit such as MB, GB, TB, MiB, GiB or TiB", text)
}
