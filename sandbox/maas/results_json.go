package maas

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type scriptSetJSON struct {
	ID         int          `json:"id"`
	SystemID   string       `json:"system_id"`
	Type       ScriptType   `json:"type"`
	TypeName   string       `json:"type_name"`
	Status     scriptStatus `json:"status"`
	StatusName string       `json:"status_name"`
	Results    []resultJSON `json:"results"`
	URI        string       `json:"resource_uri"`
}

type resultJSON struct {
	ID         int                      `json:"id"`
	Name       string                   `json:"name"`
	Status     scriptStatus             `json:"status"`
	StatusName string                   `json:"status_name"`
	ExitStatus *int                     `json:"exit_status"`
	Parameters map[string]parameterJSON `json:"parameters"`
	Output     []byte                   `json:"output,omitzero"`
	Stdout     []byte                   `json:"stdout,omitzero"`
}

type parameterJSON struct {
	Type     string `json:"type"`
	Argument string `json:"argument_format,omitempty"`
	Default  string `json:"default,omitempty"`
	// Value is a boolean or a string.
	Value json.RawMessage `json:"value"`
}

func (c *scriptResult) render(withOutput bool) resultJSON {
	out := resultJSON{ID: c.id, Name: c.name, Status: c.status, StatusName: scriptStatusNames[c.status], Parameters: map[string]parameterJSON{}}
	if exit, ran := map[scriptStatus]int{passed: 0, skipped: 0, failed: 1}[c.status]; ran {
		out.ExitStatus = &exit
	}
	for name, on := range c.switches {
		out.Parameters[name] = parameterJSON{Type: "boolean", Argument: "--" + strings.ReplaceAll(name, "_", "-"), Value: strconv.AppendBool(nil, on)}
	}
	for _, p := range c.parameters {
		if text := c.texts[p.Name]; text != "" {
			out.Parameters[p.Name] = parameterJSON{Type: p.Type, Default: p.Default, Value: jsonText(text)}
		}
	}
	if withOutput {
		out.Output, out.Stdout = []byte(c.output), []byte(c.output)
		if c.name == installLog {
			out.Stdout = []byte{}
		}
	}
	return out
}

func (set *scriptSet) filtered(f form) []*scriptResult {
	return where(set.results, func(c *scriptResult) bool { return f.get("filters") == "" || c.matches(f.commaList("filters")) })
}

func (set *scriptSet) render(r *request) scriptSetJSON {
	status := set.status()
	name := scriptStatusNames[status]
	if status == noScripts {
		// MAAS looks -1 up in a list, and so gets the last name.
		name = "Failed to apply custom network configuration"
	}
	results := each(set.filtered(r.form), func(c *scriptResult) resultJSON { return c.render(r.flag("include_output")) })
	return scriptSetJSON{set.id, r.node.id, set.kind, set.kind.name(), status, name, results, uri("nodes/%s/results/%d/", r.node.id, set.id)}
}

func (s *Server) listResults(r *request) (reply, error) {
	sets := where(r.node.results, func(set *scriptSet) bool { return r.get("type") == "" || set.kind.is(r.get("type")) })
	// MAAS promises no order, so the newest is neither first nor last when that can be helped.
	slices.Reverse(sets[min(1, len(sets)):])
	return respond(each(sets, func(set *scriptSet) scriptSetJSON { return set.render(r) }))
}

func (r *request) scriptSet() (*scriptSet, error) {
	set := first(r.node.results, func(set *scriptSet) bool {
		return r.ids[1] == strconv.Itoa(set.id) || r.ids[1] == "current-"+strings.ToLower(set.kind.name()) && set == r.node.current(set.kind)
	})
	if set == nil {
		return nil, notFound("ScriptSet")
	}
	return set, nil
}

func (s *Server) readResults(r *request) (reply, error) {
	set, err := r.scriptSet()
	if err != nil {
		return reply{}, err
	}
	return respond(set.render(r))
}

// downloadResults serves text only. Several outputs each get a heading.
func (s *Server) downloadResults(r *request) (reply, error) {
	set, err := r.scriptSet()
	if err != nil {
		return reply{}, err
	}
	var out strings.Builder
	results := set.filtered(r.form)
	for _, c := range results {
		if len(results) > 1 {
			out.WriteString("----- " + c.title() + " -----\n")
		}
		out.WriteString(c.output)
	}
	return reply{status: http.StatusOK, body: out.String()}, nil
}
