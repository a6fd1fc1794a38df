package rows

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// titleRows is how far down the header may be.
const titleRows = 30

// sure is what a known heading adds to a row's score. One that only resembles a field adds 1.
const sure = 1000

func isMAC(cell string) bool {
	_, err := api.ParseMAC(cell)
	return err == nil
}

func isAddress(cell string) bool {
	_, err := netip.ParseAddr(cell)
	return err == nil || isMAC(cell)
}

// score says how much a row looks like the header. It is below sure unless the row has the column that names the machine, or two others.
func (r *reader) score(cells []string) int {
	if slices.ContainsFunc(cells, isAddress) {
		return 0 // a machine, although "ipmi" and "user" are headings too
	}
	known, keyed, alike := map[string]bool{}, false, 0
	for _, heading := range cells[:min(len(cells), maxColumns)] {
		path := r.vocabulary.meaningOf(plainHeading(heading)).path
		for _, typed := range r.Columns {
			if field, given, _ := strings.Cut(typed, "="); sameName(given)(heading) || heading != "" && given == heading {
				path, keyed = field, true
			}
		}
		switch {
		case path != "":
			known[path], keyed = true, keyed || slices.Contains(r.vocabulary.keySources, path)
		case slices.ContainsFunc(r.templates, sameName(heading)):
			known[heading] = true
		case numberedName.MatchString(heading):
			// node01 is made of a heading's words too.
		case describes(heading) || r.vocabulary.resembles(heading, "") != "":
			alike++
		}
	}
	if !keyed && len(known) < 2 {
		return min(len(known)+alike, sure-1)
	}
	return len(known) * sure
}

// findHeader returns the first of the top rows that looks most like a header, and its score.
func (r *reader) findHeader(table lines) (header line, best int) {
	seen := 0
	for row, err := range table {
		if seen++; err != nil || seen > titleRows {
			break
		}
		if score := r.score(row.cells); score > best {
			header, best = row, score
		}
	}
	return header, best
}

var (
	bareName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.:-]*$`)
	// numberedName is a hostname as racks have them, and titles seldom.
	numberedName = regexp.MustCompile(`^[A-Za-z][A-Za-z.-]*\d[A-Za-z\d.-]*$`)
)

// bareHeader makes up the header of a list that is only names, one a line. It reports false if the table is anything
// else, or if its first line could be a heading: a plain word above names that are not.
func (r *reader) bareHeader(table lines) (header line, isBare bool) {
	isWord := func(name string) bool { return !strings.ContainsAny(name, "0123456789.:-") }
	first, allWords, seen := "", true, 0
	for row, err := range table {
		if err != nil {
			return line{}, false
		}
		at := slices.IndexFunc(row.cells, hasContent)
		if strings.HasPrefix(row.cells[at], "#") {
			continue
		}
		if first == "" {
			first, header.cells = row.cells[at], append(make([]string, at), r.vocabulary.key)
		}
		if at != len(header.cells)-1 || !blank(row.cells[at+1:]) {
			return line{}, false
		}
		if allWords = allWords && isWord(row.cells[at]); seen == titleRows {
			break
		}
		seen++
	}
	heads := decides(first) || strings.Contains(fold(first), "name") || isWord(first) && !allWords
	return header, r.vocabulary.key != "hostname" && len(r.Columns) == 0 && bareName.MatchString(first) && !heads
}

// settleHeader decides what to do about a header that findHeader is not sure of. Its error says how to give the table one.
func (r *reader) settleHeader(table lines, header line, score int) (line, error) {
	if score >= sure {
		return header, nil
	}
	if bare, isBare := r.bareHeader(table); isBare {
		return bare, nil
	}
	// Such a header has no column that names the machine, but its headings can be offered for --column.
	if score > 1 || score == 1 && len(header.cells) == 1 {
		return header, nil
	}
	key := r.vocabulary.key
	if len(r.Columns) > 0 {
		return line{}, r.fail(0, "has no header row with the headings that --column names; check their spelling, and if they have accents, pass --encoding")
	}
	example := key
	if key == "hostname" {
		example = "hostname,pxe_mac_address,power_type,power_address,power_user,power_pass"
	}
	return line{}, r.fail(0, "has no header row with a %s column; name your own heading with --column %s=HEADING, or put this line above the machines: %s", key, key, example)
}
