package maas

import (
	"net/http"
	"strings"
)

const (
	userDataPath = "/MAAS/metadata/latest/user-data"
	binaryMedia  = "application/octet-stream"
)

// getToken gives the key with which a machine asks the metadata service.
func (s *Server) getToken(r *request) (reply, error) {
	if s.machineKeys[r.node.id] == nil {
		s.machineKeys[r.node.id] = newAccount(r.node.id, false)
	}
	key := s.machineKeys[r.node.id]
	return respond(struct {
		Consumer string `json:"consumer_key"`
		Key      string `json:"token_key"`
		Secret   string `json:"token_secret"`
	}{key.consumer, key.token, key.secret})
}

// serveUserData answers a key that it does not know as it does a machine that is enlisting.
func (s *Server) serveUserData(authorization string) reply {
	defer s.lock()()
	for id, key := range s.machineKeys {
		switch n := s.byID[id]; {
		case n == nil || !strings.Contains(authorization, key.token) || !strings.Contains(authorization, key.secret):
		case n.userData == "":
			return reply{status: http.StatusNotFound, media: htmlMedia}
		default:
			return reply{status: http.StatusOK, body: n.userData, media: binaryMedia}
		}
	}
	return reply{status: http.StatusOK, body: "#!/bin/bash\n# enlistment\n"}
}
