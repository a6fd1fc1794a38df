package api

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// DeleteVolumesWorkflow stops jobs, waits for their Nomad CSI volumes to detach, and deletes those.
const DeleteVolumesWorkflow = "DeleteVolumes"

// MaxVolumes is the most that one run deletes.
const MaxVolumes = 200

// Error types of DeleteVolumes.
const (
	// VolumeInUse means that a job which the run is not to stop claims or names the volume.
	VolumeInUse ErrorType = "VolumeInUse"
	// VolumeStillMounted means that Nomad shows no claim, but the plugin kept refusing the delete.
	VolumeStillMounted ErrorType = "VolumeStillMounted"
	// VolumeDataLost means that a job claimed the volume just as the plugin destroyed it.
	VolumeDataLost ErrorType = "VolumeDataLost"
	// PluginUnhealthy means that the CSI plugin cannot unmount or detach, so a freed claim would prove nothing.
	PluginUnhealthy ErrorType = "PluginUnhealthy"
	// PluginUnsupported means that the CSI plugin cannot delete or snapshot volumes.
	PluginUnsupported ErrorType = "PluginUnsupported"
)

// DeleteVolumesInput is the input of DeleteVolumes. It needs Volumes, Job or both.
type DeleteVolumesInput struct {
	Volumes    []string    `json:"volumes,omitempty" jsonschema:"The Nomad IDs of the CSI volumes to delete."`
	Namespace  string      `json:"namespace,omitempty" jsonschema:"The Nomad namespace. The default is the connection's, or else default."`
	StopJobs   []string    `json:"stop_jobs,omitempty" jsonschema:"Jobs to stop first, with their periodic and dispatched children."`
	Job        string      `json:"job,omitempty" jsonschema:"Stop this job and delete all its CSI volumes, per_alloc ones included."`
	Snapshot   bool        `json:"snapshot,omitempty" jsonschema:"Snapshot every volume before the first is deleted."`
	PurgeJobs  bool        `json:"purge_jobs,omitempty" jsonschema:"Purge the jobs once the volumes are deleted."`
	DetachOnly bool        `json:"detach_only,omitempty" jsonschema:"Only wait until the volumes have detached, and delete nothing."`
	MissingOK  bool        `json:"missing_ok,omitempty" jsonschema:"Skip a volume or job that does not exist."`
	CSISecrets []CSISecret `json:"csi_secrets,omitempty" jsonschema:"Secrets for the plugin's delete and snapshot calls, laid over the volume's own."`
	Options
}

// CSISecret is one secret for a CSI plugin.
type CSISecret struct {
	Name  string `json:"name" jsonschema:"The key that the plugin expects."`
	Value Secret `json:"value" jsonschema:"Its value. Nomad cannot carry a comma in it."`
}

// Workflow returns DeleteVolumesWorkflow.
func (*DeleteVolumesInput) Workflow() string { return DeleteVolumesWorkflow }

// Subject is the volumes and the job, after the namespace if one is given.
func (in *DeleteVolumesInput) Subject() string {
	names := slices.Sorted(slices.Values(in.Volumes))
	if in.Job != "" {
		names = append(names, "job:"+in.Job)
	}
	subject := strings.Join(names, ",")
	if len(names) > 1 && len(subject) > 80 {
		digest := sha256.Sum256([]byte(subject))
		subject = fmt.Sprintf("%s+%d-%x", names[0], len(names)-1, digest[:4])
	}
	if in.Namespace != "" && in.Namespace != "default" {
		return in.Namespace + "/" + subject
	}
	return subject
}

// Jobs lists every job that the input asks to stop, each once.
func (in *DeleteVolumesInput) Jobs() []string {
	jobs := slices.Clone(in.StopJobs)
	if in.Job != "" {
		jobs = append(jobs, in.Job)
	}
	slices.Sort(jobs)
	return slices.Compact(jobs)
}

var nomadNamespace = regexp.MustCompile(`^[a-zA-Z0-9-]{1,128}$`)

// Validate lists what is wrong with the input.
func (in *DeleteVolumesInput) Validate() (problems Problems) {
	if len(in.Volumes) == 0 && in.Job == "" {
		problems.Addf("volumes", "name the volumes to delete, or a job to delete all of its volumes")
	}
	if len(in.Volumes) > MaxVolumes {
		problems.Addf("volumes", "%d are too many for one run; split them into runs of at most %d", len(in.Volumes), MaxVolumes)
	}
	if in.Namespace != "" && !nomadNamespace.MatchString(in.Namespace) {
		problems.Addf("namespace", "%q is not one Nomad namespace; use letters, digits and hyphens", in.Namespace)
	}
	for i, id := range in.Volumes {
		field := fmt.Sprintf("volumes[%d]", i)
		checkNomadName(&problems, field, id)
		if strings.Contains(id, "/") {
			problems.Addf(field, "a volume's ID has no slash; give the namespace in namespace")
		}
		if slices.Index(in.Volumes, id) < i {
			problems.Addf(field, "%q is listed twice", id)
		}
	}
	for i, id := range in.StopJobs {
		checkNomadName(&problems, fmt.Sprintf("stop_jobs[%d]", i), id)
	}
	if in.Job != "" {
		checkNomadName(&problems, "job", in.Job)
	}
	if in.PurgeJobs && len(in.Jobs()) == 0 {
		problems.Addf("purge_jobs", "there is no job to purge; name one in job or stop_jobs")
	}
	if in.DetachOnly && (in.Snapshot || in.PurgeJobs || len(in.CSISecrets) > 0) {
		problems.Addf("detach_only", "deletes nothing, so snapshot, purge_jobs and csi_secrets would have no effect; remove them")
	}
	for i, secret := range in.CSISecrets {
		if secret.Name == "" || strings.ContainsAny(secret.Name, ",= \t\r\n") {
			problems.Addf(fmt.Sprintf("csi_secrets[%d].name", i), "give a name with no comma, equals sign or space")
		}
		if secret.Value.IsZero() {
			problems.Addf(fmt.Sprintf("csi_secrets[%d].value", i), "give the secret's value")
		}
	}
	return problems
}

func checkNomadName(problems *Problems, field, name string) {
	const longest = 256
	switch {
	case name == "" || name == "." || name == "..":
		problems.Addf(field, "give a name")
	case len(name) > longest:
		problems.Addf(field, "a name has at most %d bytes", longest)
	case strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl):
		problems.Addf(field, "%q has a control character, or a space at one end; remove it", name)
	}
}

// VolumeState is what has become of a volume.
type VolumeState string

// The states of a volume.
const (
	// VolumePresent is a volume that has not been deleted.
	VolumePresent VolumeState = "present"
	// VolumeDeleted is a volume that this run deleted.
	VolumeDeleted VolumeState = "deleted"
	// VolumeDeregistered is a record that this run removed, because the plugin no longer had its storage.
	VolumeDeregistered VolumeState = "deregistered"
	// VolumeMissing is a volume that did not exist, or that someone else removed.
	VolumeMissing VolumeState = "missing"
	// VolumeFailed is a volume whose delete failed; the report's error says how.
	VolumeFailed VolumeState = "failed"
)

// DeleteVolumesOutput is the output of DeleteVolumes.
type DeleteVolumesOutput struct {
	Namespace string         `json:"namespace,omitempty"`
	Volumes   []VolumeResult `json:"volumes,omitempty"`
	// Stopped lists the jobs that this run stopped. Restarted and Purged say what it did to jobs afterwards.
	Stopped   []string `json:"stopped_jobs,omitempty"`
	Restarted []string `json:"restarted_jobs,omitempty"`
	Purged    []string `json:"purged_jobs,omitempty"`
}

// VolumeResult is the report on one volume.
type VolumeResult struct {
	ID         string      `json:"id"`
	ExternalID string      `json:"external_id,omitempty"`
	State      VolumeState `json:"state"`
	// Holders are the claims that the plan found.
	Holders []string `json:"holders,omitempty"`
	// Snapshot is the plugin's ID for the snapshot that the run took.
	Snapshot string `json:"snapshot,omitempty"`
}
