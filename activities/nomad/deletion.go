package nomad

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Selection is the volumes that a request comes to.
type Selection struct {
	Namespace string   `json:"namespace"`
	Volumes   []string `json:"volumes"`
	// Missing are those that may be passed over.
	Missing []string `json:"missing,omitempty"`
}

// Deletion is the plan of a DeleteVolumes run.
type Deletion struct {
	Selection
	Targets []Target `json:"targets"`
	// Jobs are the jobs to stop or purge.
	Jobs     []PlannedJob `json:"jobs,omitempty"`
	Warnings []string     `json:"warnings,omitempty"`
}

// Target is a volume to delete.
type Target struct {
	VolumeRef
	// Holders describes every claim. Running names those that stay until a job is stopped.
	Holders []string `json:"holders,omitempty"`
	Running []string `json:"running,omitempty"`
}

// PlannedJob is a job that the request names.
type PlannedJob struct {
	JobRef
	// Live is true if the job or one of its children has to be stopped.
	Live bool `json:"live"`
	// Launches is true for a periodic or parameterized job.
	Launches bool `json:"launches,omitempty"`
}

func (c *Client) findVolumes(ctx context.Context, in api.DeleteVolumesInput) (Selection, error) {
	selection, _, err := c.selection(ctx, in)
	return selection, err
}

// selection checks the token and the namespace first, since either would make a volume look gone.
func (c *Client) selection(ctx context.Context, in api.DeleteVolumesInput) (Selection, rights, error) {
	namespace := cmp.Or(in.Namespace, c.namespace)
	r, err := c.rights(ctx)
	if err == nil {
		err = c.checkNamespace(ctx, namespace)
	}
	if err = cmp.Or(err, errLacks("delete volumes", r.lacksToDelete(namespace))); err != nil {
		return Selection{}, r, err
	}
	volumes, err := read(ctx, c, "the volumes", nomadapi.AllNamespacesNamespace, c.api.CSIVolumes().List)
	if err != nil {
		return Selection{}, r, err
	}
	jobs, err := c.jobs(ctx, namespace)
	if err != nil {
		return Selection{}, r, err
	}
	selection, err := selectVolumes(in, namespace, volumes, jobs)
	if err == nil {
		err = checkSelectionUnshared(selection, volumes)
	}
	return selection, r, err
}

func (c *Client) checkNamespace(ctx context.Context, namespace string) error {
	all, err := read(ctx, c, "the namespaces", "", c.api.Namespaces().List)
	names := describe(all, func(n *nomadapi.Namespace) string { return n.Name })
	if err != nil || slices.Contains(names, namespace) {
		return err
	}
	return api.Errorf(api.NotFound, "there is no Nomad namespace %q that the token can see", namespace).WithHint("%s", text.Suggest(namespace, names))
}

// selectVolumes works out which of all namespaces' volumes are meant.
func selectVolumes(in api.DeleteVolumesInput, namespace string, all []*nomadapi.CSIVolumeListStub, jobs []job) (Selection, error) {
	var here []string
	elsewhere := map[string]string{}
	for _, v := range all {
		if v.Namespace == namespace {
			here = append(here, v.ID)
		} else {
			elsewhere[v.ID] = v.Namespace
		}
	}
	slices.Sort(here)
	wanted, err := volumesOfJob(in, namespace, here, jobs)
	if err != nil {
		return Selection{}, err
	}
	s := Selection{Namespace: namespace}
	for _, id := range distinct(append(wanted, in.Volumes...)) {
		absent := api.Errorf(api.NotFound, "there is no CSI volume %q in namespace %s", id, namespace)
		switch named := slices.Contains(in.Volumes, id); {
		case slices.Contains(here, id):
			s.Volumes = append(s.Volumes, id)
		case named && elsewhere[id] != "":
			return s, absent.WithHint("namespace %s has one; set namespace if you mean that", elsewhere[id])
		case named && slices.ContainsFunc(strings.FieldsFunc(id, isListSeparator), func(part string) bool { return slices.Contains(here, part) }):
			return s, absent.WithHint("it looks like a list; give each volume as an argument of its own")
		case named && !in.MissingOK:
			return s, absent.WithHint("%s", suggest(id, here))
		default:
			s.Missing = append(s.Missing, id)
		}
	}
	if len(s.Volumes) == 0 && !in.MissingOK {
		return s, api.Errorf(api.NotFound, "job %s has no CSI volume that exists", in.Job).WithHint("set missing_ok if they may be gone already")
	}
	if len(s.Volumes) > api.MaxVolumes {
		return s, api.Errorf(api.InvalidInput, "job %s has %d volumes, and a run deletes at most %d", in.Job, len(s.Volumes), api.MaxVolumes).
			WithHint("name the volumes in several runs, with the job in stop_jobs")
	}
	return s, nil
}

func isListSeparator(r rune) bool { return strings.ContainsRune(",; ", r) }

// volumesOfJob checks that the request's jobs exist, and returns the CSI volumes of its job, missing ones included.
func volumesOfJob(in api.DeleteVolumesInput, namespace string, here []string, jobs []job) (ids []string, err error) {
	for _, id := range in.Jobs() {
		if !in.MissingOK && !slices.ContainsFunc(jobs, func(j job) bool { return inFamily(j.JobListStub, id) }) {
			return nil, api.Errorf(api.NotFound, "there is no job %q in namespace %s", id, namespace).
				WithHint("%s", suggest(id, describe(jobs, func(j job) string { return j.ID })))
		}
	}
	for _, j := range jobs {
		if in.Job == "" || !inFamily(j.JobListStub, in.Job) {
			continue
		}
		for _, w := range j.wants {
			if w.owns(w.Source) {
				ids = append(ids, w.Source)
			}
			ids = append(ids, slices.DeleteFunc(slices.Clone(here), func(id string) bool { return !w.owns(id) })...)
		}
	}
	return ids, nil
}

func suggest(name string, known []string) string {
	return text.Suggest(name, known) + " (if it may be gone already, set missing_ok)"
}

func (c *Client) planDeletion(ctx context.Context, in api.DeleteVolumesInput) (Deletion, error) {
	selection, r, err := c.selection(ctx, in)
	if err != nil {
		return Deletion{}, err
	}
	if _, err := reveal(ctx, in.CSISecrets); err != nil {
		return Deletion{}, err
	}
	s, err := c.survey(ctx, selection.Namespace, selection.Volumes)
	if err != nil {
		return Deletion{}, err
	}
	d, err := decideDeletion(in, selection, s, r)
	if err != nil || len(d.Targets) == 0 {
		return d, err
	}
	if err := checkTokenLasts(ctx, r); err != nil {
		return d, err
	}
	return d, c.checkRevertible(ctx, d.Namespace, d.Jobs)
}

// decideDeletion checks every guard, so that nothing is stopped for a delete that cannot follow.
func decideDeletion(in api.DeleteVolumesInput, selection Selection, s survey, r rights) (Deletion, error) {
	d := Deletion{Selection: selection}
	if len(s.volumes) != len(selection.Volumes) {
		return d, api.Errorf(api.ChangedMeanwhile, "someone else is deleting these volumes").WithHint("run again")
	}
	for _, id := range selection.Missing {
		d.warn("volume %s does not exist, so it is not deleted", id)
	}
	for _, v := range s.volumes {
		if err := cmp.Or(checkOthers(in, s, v), checkDeletable(in, s, v)); err != nil {
			return d, err
		}
		d.addTarget(v, s.holders(v))
	}
	for _, id := range in.Jobs() {
		if err := d.addJob(id, s, r); err != nil {
			return d, err
		}
	}
	if in.PurgeJobs && len(d.Jobs) > 0 {
		return d, errLacks("purge jobs", r.lacks(d.Namespace, "submit-job", "purge-job"))
	}
	return d, nil
}

func checkOthers(in api.DeleteVolumesInput, s survey, v *nomadapi.CSIVolume) error {
	others := slices.DeleteFunc(s.users(v), func(j job) bool {
		return slices.ContainsFunc(in.Jobs(), func(root string) bool { return inFamily(j.JobListStub, root) })
	})
	if len(others) == 0 {
		return nil
	}
	roots := distinct(describe(others, func(j job) string { return cmp.Or(j.ParentID, j.ID) }))
	return api.Errorf(api.VolumeInUse, "volume %s is in use by %s", v.ID, s.describeUsers(v, others)).
		WithHint("if %s should stop, say so in stop_jobs (--stop-job)", text.Few(roots, 5))
}

func checkDeletable(in api.DeleteVolumesInput, s survey, v *nomadapi.CSIVolume) error {
	p := s.plugins[v.PluginID]
	if err := checkPlugin(v, p, s.holders(v)); err != nil || in.DetachOnly {
		return err
	}
	switch can := abilitiesOf(p); {
	case !v.ControllerRequired || !can.SupportsCreateDelete:
		return api.Errorf(api.PluginUnsupported, "CSI plugin %s cannot delete volumes, so Nomad cannot delete %s", v.PluginID, v.ID).
			WithHint("use `nomad volume deregister`, and remove the storage with its own tools")
	case in.Snapshot && !can.SupportsCreateDeleteSnapshot:
		return api.Errorf(api.PluginUnsupported, "CSI plugin %s cannot snapshot volume %s", v.PluginID, v.ID).
			WithHint("back it up another way, and leave out snapshot")
	}
	return nil
}

func (d *Deletion) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// addTarget keeps holders that are letting go out of the steps, or the plan
// would change, and need approving again, just because they had.
func (d *Deletion) addTarget(v *nomadapi.CSIVolume, holders []holder) {
	t := Target{VolumeRef: refOf(v), Holders: describe(holders, holder.String)}
	var leaving []string
	for _, h := range holders {
		if h.running() {
			t.Running = append(t.Running, h.who())
		}
		if !h.running() || h.absence() != "" {
			leaving = append(leaving, h.String())
		}
	}
	if len(leaving) > 0 {
		d.warn("volume %s has to wait for %s", v.ID, text.Few(leaving, 3))
	}
	t.Running = distinct(t.Running)
	d.Targets = append(d.Targets, t)
}

func (d *Deletion) addJob(root string, s survey, r rights) error {
	family := slices.DeleteFunc(slices.Clone(s.jobs), func(j job) bool { return !inFamily(j.JobListStub, root) })
	if len(family) == 0 {
		d.warn("job %s does not exist", root)
		return nil
	}
	planned := PlannedJob{JobRef: JobRef{ID: root}, Launches: true}
	if j, ok := s.job(root); ok {
		planned.CreateIndex, planned.Version, planned.Launches = j.CreateIndex, j.version, j.Periodic || j.ParameterizedJob
	}
	live := slices.DeleteFunc(family, func(j job) bool { return !isLive(j.JobListStub) })
	planned.Live = len(live) > 0
	if planned.Live && len(d.Targets) == 0 {
		d.warn("job %s is left running, since there is no volume to delete", root)
		return nil
	}
	uses := false
	for _, j := range live {
		if err := errLacks("both stop job "+j.ID+" and start it again", r.lacksToStop(d.Namespace, j.spec)); err != nil {
			return err
		}
		for _, t := range d.Targets {
			if slices.Contains(j.plugins, t.Plugin) {
				return api.Errorf(api.PluginUnhealthy, "job %s runs CSI plugin %s, which has to detach and delete volume %s", j.ID, t.Plugin, t.ID).
					WithHint("leave it out, and stop it after the volumes are gone")
			}
			uses = uses || j.names(t.ID)
		}
	}
	if planned.Live && !uses {
		d.warn("job %s is stopped as asked, though it does not use %s", root, strings.Join(d.Volumes[:min(3, len(d.Volumes))], " or "))
	}
	d.Jobs = append(d.Jobs, planned)
	return nil
}
