package layout

import (
	"slices"
	"strings"
)

// pickEach gives the keys of the hardware that each entry picks. Entries for
// the rest come last, in their order, and are told what is taken by then.
func pickEach[T any](entries []T, isRest func(T) bool, taken []string, match func(i int, taken []string) ([]string, error)) ([][]string, error) {
	picked := make([][]string, len(entries))
	for _, rest := range []bool{false, true} {
		for i, entry := range entries {
			if isRest(entry) != rest {
				continue
			}
			var barred []string
			if rest {
				barred = taken
			}
			keys, err := match(i, barred)
			if err != nil {
				return nil, err
			}
			picked[i], taken = keys, union(taken, keys)
		}
	}
	return picked, nil
}

// besides says, in a refusal, what a match for the rest could not have.
func besides(taken []string) string {
	if len(taken) == 0 {
		return ""
	}
	return " once the layout has taken " + strings.Join(slices.Compact(slices.Sorted(slices.Values(taken))), ", ")
}
