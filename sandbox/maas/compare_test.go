package maas

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// ref is a row of one of MAAS's tables, by its recorded ID.
type ref struct{ table, id string }

// comparison finds the differences between a recorded reply and the simulator's.
// IDs may differ, but each recorded one must always stand for the same row.
type comparison struct {
	ids         map[ref]string
	ignored     map[string]bool
	differences []string
	// about is text that holds the system ID of the machine that is compared.
	about string
}

func (c *comparison) differ(path string, want, got value) {
	c.differences = append(c.differences, fmt.Sprintf("%s: recorded %.300s, simulated %.300s", path, fmt.Sprintf("%#v", want), fmt.Sprintf("%#v", got)))
}

// ignores looks at the last word of a path, and at the last two.
func (c *comparison) ignores(path string) bool {
	last := strings.LastIndex(path, ".")
	return c.ignored[path[last+1:]] || c.ignored[path[strings.LastIndex(path[:last], ".")+1:]]
}

func (c *comparison) values(path string, want, got value) {
	switch want := want.(type) {
	case object:
		if got, ok := got.(object); ok {
			c.objects(path, want, got)
			return
		}
	case []value:
		if got, ok := got.([]value); ok && len(got) == len(want) {
			want, got := inOrder(want), inOrder(got)
			for i := range want {
				c.values(path, want[i], got[i])
			}
			return
		}
	case string:
		if got, ok := got.(string); ok && (got == want || masked(got) == masked(want)) {
			return
		}
	default:
		if want == got {
			return
		}
	}
	c.differ(path, want, got)
}

func (c *comparison) objects(path string, want, got object) {
	table := tableOf(want)
	if table != "" {
		path += "." + table
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		field := path + "." + key
		simulated, present := got[key]
		switch target := idTable(table, key, want); {
		case c.ignores(field), fromStandIn(table, key, want):
		case !present:
			c.differ(field, want[key], "no such field")
		case target != "" && want[key] != nil && simulated != nil:
			c.bind(field, ref{target, fmt.Sprint(want[key])}, fmt.Sprint(simulated))
		case key == "ip_addresses":
			c.values(field, chosenAddresses(want), chosenAddresses(got))
		default:
			c.values(field, want[key], simulated)
		}
	}
	for key := range got {
		if _, recorded := want[key]; !recorded && !c.ignores(path+"."+key) {
			c.differ(path+"."+key, "no such field", got[key])
		}
	}
}

func (c *comparison) bind(path string, row ref, simulated string) {
	if known, ok := c.ids[row]; ok && known != simulated && row.table != unbound {
		c.differ(path, row.id+", which was "+known, simulated)
	}
	c.ids[row] = simulated
}

// unbound is the table of made-up values, which only have to be there.
const unbound = "*"

// tableOf knows an object by a field that only its kind has.
func tableOf(o object) string {
	for _, kind := range [][2]string{
		{"fqdn", "node"}, {"effective_mtu", "nic"}, {"mode", "link"}, {"cidr", "subnet"}, {"vid", "vlan"}, {"block_size", "disk"},
		{"device_id", "partition"}, {"devices", "group"}, {"__incomplete__", "group"}, {"destructive", "script"},
		{"results", "set"}, {"exit_status", "result"}, {"fstype", "filesystem"}, {"start_ip", "range"},
	} {
		if _, ok := o[kind[0]]; ok {
			return kind[1]
		}
	}
	return ""
}

// idTable names the table that a field points into, if it holds an ID or something else made up.
func idTable(table, key string, o object) string {
	switch {
	case key == "id":
		return cmp.Or(table, unbound)
	case key == "link_id":
		return "link"
	case key == "device_id":
		return "disk"
	case strings.HasSuffix(key, "_result_id"):
		return "set"
	case key == "power_pass" && o["power_user"] == maasUser:
		return "password"
	case key == "uuid", key == "id_path", key == "primary_rack", key == "ip_address" && o["mode"] != modeStatic:
		return unbound
	}
	return ""
}

var (
	numberInText = regexp.MustCompile(`(/|id=|, '|of: ')\d{1,4}(/|$|\.$|')`)
	unknownList  = regexp.MustCompile(`^Unknown parameter\(s\): (.*)\.$`)
)

// masked hides the IDs in a text, and the order of a Python set.
func masked(text string) string {
	if names := unknownList.FindStringSubmatch(text); names != nil {
		return "Unknown parameters: " + strings.Join(sorted(strings.Split(names[1], ", ")), ", ")
	}
	if strings.HasPrefix(text, apiRoot) || strings.Contains(text, " id") {
		return numberInText.ReplaceAllString(text, "${1}N$2")
	}
	return text
}

// inOrder sorts a list, since MAAS promises no order.
func inOrder(items []value) []value {
	key := func(v value) string {
		if _, ok := v.(object); !ok {
			return fmt.Sprint(v)
		}
		return fmt.Sprintf("%s %s %s %s %s %09.0f", at[string](v, "name"), at[string](v, "path"), at[string](v, "mode"),
			at[string](v, "ip"), at[string](v, "hostname"), at[float64](v, "id"))
	}
	return slices.SortedStableFunc(slices.Values(items), func(a, b value) int { return cmp.Compare(key(a), key(b)) })
}

// chosenAddresses lists a machine's addresses, with "auto" for each that MAAS picked.
func chosenAddresses(machine object) []value {
	var picked []value
	for _, i := range at[[]value](machine, "interface_set") {
		for _, l := range where(at[[]value](i, "links"), func(l value) bool { return at[string](l, "mode") == modeAuto }) {
			picked = append(picked, at[string](l, "ip_address"))
		}
	}
	return each(at[[]value](machine, "ip_addresses"), func(ip value) value {
		if slices.Contains(picked, ip) {
			return modeAuto
		}
		return ip
	})
}
