package maas

import (
	"regexp"
	"slices"
)

var tagName = regexp.MustCompile(`^[\w-]+$`)

type tagJSON struct {
	Name       string `json:"name"`
	Definition string `json:"definition"`
	Comment    string `json:"comment"`
	KernelOpts string `json:"kernel_opts"`
	URI        string `json:"resource_uri"`
}

func renderTag(name string) tagJSON { return tagJSON{Name: name, URI: uri("tags/%s/", name)} }

func (s *Server) listTags(*request) (reply, error) { return respond(each(s.tags, renderTag)) }

func (s *Server) createTag(r *request) (reply, error) {
	name := r.get("name")
	switch {
	case name == "":
		return reply{}, invalid("name", required)
	case !tagName.MatchString(name):
		return reply{}, invalid("name", "Enter a valid value.")
	case slices.Contains(s.tags, name):
		return reply{}, invalid("name", "Tag with this Name already exists.")
	}
	s.tags = append(s.tags, name)
	return respond(renderTag(name))
}

func (s *Server) readTag(r *request) (reply, error) {
	if !slices.Contains(s.tags, r.ids[0]) {
		return reply{}, notFound("Tag")
	}
	return respond(renderTag(r.ids[0]))
}

func (s *Server) deleteTag(r *request) (reply, error) {
	if !slices.Contains(s.tags, r.ids[0]) {
		return reply{}, notFound("Tag")
	}
	s.tags = withTag(s.tags, r.ids[0], false)
	for _, n := range s.byID {
		n.tags = withTag(n.tags, r.ids[0], false)
	}
	return noContent()
}

func (s *Server) taggedMachines(r *request) (reply, error) {
	if !slices.Contains(s.tags, r.ids[0]) {
		return reply{}, notFound("Tag")
	}
	return listNodes(machineNode)(s, &request{who: r.who, form: form{"tags": r.ids}})
}

func (s *Server) updateTaggedNodes(r *request) (reply, error) {
	if !slices.Contains(s.tags, r.ids[0]) {
		return reply{}, notFound("Tag")
	}
	apply := func(ids []string, present bool) (found int) {
		for _, id := range ids {
			if n := s.byID[id]; n != nil {
				n.tags = withTag(n.tags, r.ids[0], present)
				found++
			}
		}
		return found
	}
	return respond(struct {
		Added   int `json:"added"`
		Removed int `json:"removed"`
	}{apply(r.form["add"], true), apply(r.form["remove"], false)})
}
