package api

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes, written as a string with a unit, such as "32GB" or "15GiB".
type Size int64

// Rest is the size of a partition or volume that takes all the room that is left. It is written "rest".
const Rest Size = -1

// Percent is the size of a partition or volume that takes a share, from 1 to 99,
// of its device or volume group. It is written as in "25%"; "100%" is Rest.
func Percent(share int) Size { return Rest - Size(share) }

// Percent is the share that the size stands for, or 0 if it is none.
func (s Size) Percent() int { return int(max(Rest-s, 0)) }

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
	if s.Percent() > 0 {
		return fmt.Sprintf("%d%%", s.Percent())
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
	compact := squeeze(text)
	if compact == "rest" || compact == "therest" || compact == "100%" {
		*s = Rest
		return nil
	}
	if number, isShare := strings.CutSuffix(compact, "%"); isShare {
		share, err := strconv.Atoi(number)
		if err != nil || share < 1 || share > 99 {
			return fmt.Errorf("%q is not a share; write a whole number from 1%% to 100%%", text)
		}
		*s = Percent(share)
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
