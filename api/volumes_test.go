package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
)

func TestDeleteVolumesNamesEachBadField(t *testing.T) {
	in := api.DeleteVolumesInput{
		Volumes: []string{"a", "a", "team/b", " c", ".."}, Namespace: "*", StopJobs: []string{""}, CSISecrets: []api.CSISecret{{Name: "k,j"}},
	}
	var fields []string
	for _, problem := range in.Validate() {
		fields = append(fields, problem.Field)
	}
	assert.Equal(t, []string{
		"namespace", "volumes[1]", "volumes[2]", "volumes[3]", "volumes[4]", "stop_jobs[0]", "csi_secrets[0].name", "csi_secrets[0].value",
	}, fields)
	assert.Empty(t, (&api.DeleteVolumesInput{Volumes: []string{"db[0]"}, StopJobs: []string{"cron/periodic-1"}}).Validate())
}

func TestDeleteVolumesIDsAreShortAndDistinct(t *testing.T) {
	assert.Equal(t, "delete-volumes/team/a,b,job:web", api.RunID(&api.DeleteVolumesInput{Volumes: []string{"b", "a"}, Job: "web", Namespace: "team"}))

	var many []string
	for i := range api.MaxVolumes {
		many = append(many, fmt.Sprint("volume-", i))
	}
	id := api.RunID(&api.DeleteVolumesInput{Volumes: many})
	many[7] = "volume-other"
	assert.Less(t, len(id), 60)
	assert.NotEqual(t, id, api.RunID(&api.DeleteVolumesInput{Volumes: many}))
}
