package nomad

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

const keptVersions = 6

// job is a job's versions, newest first. A stored version never changes.
type job struct {
	versions []*api.Job
}

func (j *job) spec() *api.Job { return j.versions[0] }

// launches reports whether the job only makes children.
func (j *job) launches() bool { return j.spec().IsPeriodic() || j.spec().IsParameterized() }

// store adds a version of a job, or its first.
func (s *Sim) store(spec api.Job) uint64 {
	k, index := key{*spec.Namespace, *spec.ID}, s.touch(jobTable)
	spec.Version, spec.CreateIndex, spec.ModifyIndex, spec.JobModifyIndex = new(uint64(0)), &index, &index, &index
	spec.SubmitTime = new(time.Now().UnixNano())
	j, ok := s.jobs[k]
	if ok {
		spec.Version, spec.CreateIndex = new(*j.spec().Version+1), j.spec().CreateIndex
	} else {
		j = &job{}
		s.jobs[k] = j
	}
	j.versions = slices.Insert(j.versions, 0, &spec)
	j.versions = j.versions[:min(len(j.versions), keptVersions)]
	return index
}

func (s *Sim) jobStatus(j *job) string {
	allocs := s.allocsWhere(func(a *alloc) bool { return a.job == j })
	switch {
	case *j.spec().Stop:
		return "dead"
	case j.launches() || slices.ContainsFunc(allocs, (*alloc).live):
		return "running"
	case *j.spec().Type == api.JobTypeBatch && len(allocs) > 0:
		return "dead"
	}
	return "pending"
}

func (s *Sim) listJobs(r *request) reply {
	if r.namespace != "*" && !r.can(r.namespace, "list-jobs") {
		return denied
	}
	list := []api.JobListStub{}
	for _, k := range sortedKeys(s.jobs) {
		if !r.lists(k) || !r.can(k.namespace, "list-jobs") {
			continue
		}
		spec := s.jobs[k].spec()
		list = append(list, api.JobListStub{
			ID: k.id, Namespace: k.namespace, Name: *spec.Name, ParentID: *spec.ParentID, Type: *spec.Type, Priority: *spec.Priority,
			Periodic: spec.IsPeriodic(), ParameterizedJob: spec.IsParameterized(), Stop: *spec.Stop, Status: s.jobStatus(s.jobs[k]),
			CreateIndex: *spec.CreateIndex, ModifyIndex: *spec.ModifyIndex, JobModifyIndex: *spec.JobModifyIndex, SubmitTime: *spec.SubmitTime,
			JobSummary: s.summary(k),
		})
	}
	return answer(list)
}

func (s *Sim) readJob(r *request) reply {
	j, ok := s.jobs[r.key()]
	switch {
	case !r.can(r.namespace, "read-job"):
		return denied
	case !ok:
		return missing("job")
	}
	spec := *j.spec()
	spec.Status = new(s.jobStatus(j))
	return answer(spec)
}

func (s *Sim) jobVersions(r *request) reply {
	j, ok := s.jobs[r.key()]
	switch {
	case !r.can(r.namespace, "read-job"):
		return denied
	case !ok:
		return missing("job versions")
	}
	return answer(api.JobVersionsResponse{Versions: j.versions})
}

func (s *Sim) jobAllocs(r *request) reply {
	if !r.can(r.namespace, "read-job") {
		return denied
	}
	list := []*api.AllocationListStub{}
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.job == s.jobs[r.key()] }) {
		list = append(list, a.stub())
	}
	return answer(list)
}

// submitted returns the job in a request's body, with its defaults filled in.
func submitted(r *request) (*api.Job, bool) {
	body, ok := decode[struct{ Job *api.Job }](r)
	if !ok || body.Job == nil || body.Job.ID == nil {
		return nil, false
	}
	if r.param("namespace") != "" {
		body.Job.Namespace = &r.namespace
	}
	body.Job.Canonicalize()
	return body.Job, true
}

func (s *Sim) registerJob(r *request) reply {
	spec, ok := submitted(r)
	switch {
	case !ok:
		return fail(http.StatusBadRequest, "Job must be specified")
	case !r.submits(spec):
		return denied
	case !s.namespaces[*spec.Namespace]:
		return refuse("job %q is in nonexistent namespace %q", *spec.ID, *spec.Namespace)
	}
	return answer(api.JobRegisterResponse{JobModifyIndex: s.store(*spec)})
}

// stopJob adds a version every time, and answers 200 for a job that does not exist.
func (s *Sim) stopJob(r *request) reply {
	if !r.can(r.namespace, "submit-job") {
		return denied
	}
	j, ok := s.jobs[r.key()]
	if !ok {
		return answer(api.JobDeregisterResponse{})
	}
	spec := *j.spec()
	spec.Stop = new(true)
	index := s.store(spec)
	if r.param("purge") == "true" {
		// The records go at once. The tasks and their claims live on.
		s.schedule()
		delete(s.jobs, r.key())
		for _, a := range s.allocsWhere(func(a *alloc) bool { return a.job == j }) {
			a.purged = true
		}
		s.touch(jobTable, allocTable)
	}
	return answer(api.JobDeregisterResponse{JobModifyIndex: index})
}

func (s *Sim) revertJob(r *request) reply {
	body, ok := decode[api.JobRevertRequest](r)
	j, found := s.jobs[r.key()]
	switch {
	case !ok:
		return malformed
	case !r.can(r.namespace, "submit-job"):
		return denied
	case !found:
		return refuse("job %q not found", r.id)
	}
	current := *j.spec().Version
	at := slices.IndexFunc(j.versions, func(v *api.Job) bool { return *v.Version == body.JobVersion })
	switch {
	case at == 0:
		return refuse("can't revert to current version")
	case at < 0:
		return refuse("job %q in namespace %q at version %d not found", r.id, r.namespace, body.JobVersion)
	case body.EnforcePriorVersion != nil && *body.EnforcePriorVersion != current:
		return refuse("Current job has version %d; enforcing version %d", current, *body.EnforcePriorVersion)
	case j.versions[at].Dispatched:
		// Even an empty payload is stored compressed, and so is not empty.
		return refuse("1 error occurred:\n\t* job can't be submitted with a payload, only dispatched\n\n")
	case !r.submits(j.versions[at]):
		return denied
	case s.lacksVaultToken(j.versions[at]):
		return noVaultToken
	}
	return answer(api.JobRegisterResponse{JobModifyIndex: s.store(*j.versions[at])})
}

func (s *Sim) planJob(r *request) reply {
	spec, ok := submitted(r)
	switch {
	case !ok:
		return fail(http.StatusBadRequest, "Job must be specified")
	case !r.can(r.namespace, "submit-job", "plan-job"):
		return denied
	case s.lacksVaultToken(spec):
		return noVaultToken
	}
	return answer(api.JobPlanResponse{FailedTGAllocs: s.unplaceable(spec)})
}

func (s *Sim) dispatchJob(r *request) reply {
	j, ok := s.jobs[r.key()]
	switch {
	case !r.can(r.namespace, "dispatch-job"):
		return denied
	case !ok:
		return refuse("parameterized job not found")
	case !j.spec().IsParameterized():
		return refuse("Specified job %q is not a parameterized job", r.id)
	case *j.spec().Stop:
		return refuse("Specified job %q is stopped", r.id)
	}
	token := r.param("idempotency_token")
	for k, other := range s.jobs {
		if had := other.spec().DispatchIdempotencyToken; token != "" && had != nil && *had == token && k.namespace == r.namespace {
			return answer(api.JobDispatchResponse{DispatchedJobID: k.id})
		}
	}
	body, _ := decode[api.JobDispatchRequest](r)
	child := childOf(j, fmt.Sprintf("dispatch-%d-%s", time.Now().Unix(), newID()[:8]))
	child.Dispatched, child.DispatchIdempotencyToken, child.Payload, child.Meta = true, &token, body.Payload, body.Meta
	return answer(api.JobDispatchResponse{DispatchedJobID: *child.ID, JobCreateIndex: s.store(child)})
}

// forcePeriodic is the only way a periodic job launches here: there is no cron.
func (s *Sim) forcePeriodic(r *request) reply {
	j, ok := s.jobs[r.key()]
	switch {
	case !r.can(r.namespace, "submit-job", "dispatch-job"):
		return denied
	case !ok || !j.spec().IsPeriodic() || *j.spec().Stop:
		return refuse("can't force run non-tracked job %q", r.id)
	}
	return answer(api.JobRegisterResponse{EvalCreateIndex: s.store(childOf(j, fmt.Sprintf("periodic-%d", time.Now().Unix())))})
}

func childOf(parent *job, suffix string) api.Job {
	child := *parent.spec()
	id := *child.ID + "/" + suffix
	child.ParentID, child.ID, child.Name, child.Periodic = child.ID, &id, &id, nil
	return child
}

func (s *Sim) stopAlloc(r *request) reply {
	found := s.allocsWhere(func(a *alloc) bool { return a.id == r.id })
	switch {
	case len(found) == 0:
		return refuse("Unknown allocation %q", r.id)
	case !r.can(*found[0].spec.Namespace, "alloc-lifecycle"):
		return denied
	}
	s.migrate(found[0])
	return answer(api.AllocStopResponse{})
}
