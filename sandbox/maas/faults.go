package maas

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Faults are the ways in which one server misbehaves. A phase that hangs stays
// alive, so it never times out, and goes on once the fault is cleared.
type Faults struct {
	CommissioningFails, CommissioningHangs bool
	TestingFails, TestingHangs             bool
	DeployFails, DeployHangs               bool
	EraseFails, EraseHangs                 bool
	// PowerOnFails and PowerOffFails answer 500 although a query works.
	PowerOnFails, PowerOffFails bool
	// NoSecureErase freezes the drives, so that a secure erase falls back.
	NoSecureErase bool
	// DiskUnwritable fails every write to the second disk. That fails the wipe
	// script only if it writes zeros: a quick wipe says so and passes.
	DiskUnwritable bool
	// ReleaseScriptFails fails the site's own release scripts.
	ReleaseScriptFails bool
	// NeverNetboots leaves a server silent when it is switched on, so that MAAS times out.
	NeverNetboots bool
}

// SetFaults replaces the faults of the server with that index in the rack.
func (s *Server) SetFaults(index int, f Faults) {
	defer s.lock()()
	s.faults[index] = f
	if n := s.rowOf(s.rack.Server(index)); n != nil {
		s.tick(n)
	}
}

// Settings hold for the whole site.
type Settings struct {
	// EraseOnRelease is enable_disk_erasing_on_release. It overrides the
	// caller's method. SecureErase (on by default) and QuickErase are shown and
	// change nothing: the erase is secure where the drive allows, or else quick.
	EraseOnRelease, SecureErase, QuickErase bool
	// DefaultOS, DefaultSeries and DefaultMinKernel start as "ubuntu", "noble" and "".
	DefaultOS, DefaultSeries, DefaultMinKernel string
	// NodeTimeout is how long MAAS waits for a machine that is not running.
	// It is real time, 30 minutes by default, whatever the Phase.
	NodeTimeout time.Duration
	// EchoPowerPassword puts the password into the errors and events of a BMC.
	EchoPowerPassword bool
}

// Configure changes the site's settings.
func (s *Server) Configure(change func(*Settings)) {
	defer s.lock()()
	change(&s.settings)
}

// Answer is a reply given in place of the true one.
type Answer struct {
	Status int
	Body   string
	// RetryAfter is in seconds; 0 sends no header.
	RetryAfter int
	// AfterEffect carries the call out first.
	AfterEffect bool
}

// AnswerNext queues an answer for the next call with that name on the wire. It
// panics if no call has the name.
func (s *Server) AnswerNext(name string, a Answer) {
	if _, ok := routes[name]; !ok {
		panic("maas: no call is named " + name)
	}
	defer s.lock()()
	s.answers[name] = append(s.answers[name], a)
}

func (s *Server) takeAnswer(name string) (Answer, bool) {
	queue := s.answers[name]
	if len(queue) == 0 {
		return Answer{}, false
	}
	s.answers[name] = queue[1:]
	return queue[0], true
}

func (a Answer) reply() reply {
	r := reply{status: cmp.Or(a.Status, http.StatusInternalServerError), body: a.Body, retryAfter: a.RetryAfter}
	if json.Valid([]byte(a.Body)) {
		r.media = jsonMedia
	}
	return r
}

// Operator is the administrator who acts by hand, past the tap, and who owns
// seeded machines.
const Operator = "operator"

// ByHand makes any API call as the Operator. The path is relative to the API's
// root, and "{id}" in it stands for the system ID of the machine with that
// hostname or MAC. It is never counted as a violation.
func (s *Server) ByHand(machine, method, path, op string, params url.Values) error {
	defer s.lock()()
	n := s.find(machine)
	if n == nil {
		return notFound("Machine")
	}
	f := form{}
	maps.Copy(f, params)
	if op == "allocate" {
		f["system_id"] = []string{n.id}
	}
	_, err := s.dispatch(resolve(method, strings.ReplaceAll(path, "{id}", n.id), op), &account{name: Operator, admin: true}, f)
	return err
}

// Do has the Operator run one of a machine's actions, such as "abort",
// "allocate", "commission", "deploy", "release", "lock" or "unlock".
func (s *Server) Do(machine, op string) error {
	if op == "allocate" {
		return s.ByHand(machine, http.MethodPost, "machines/", op, nil)
	}
	return s.ByHand(machine, http.MethodPost, machinePath, op, nil)
}

// Edit has the Operator change a machine's fields, such as "description".
func (s *Server) Edit(machine string, fields url.Values) error {
	return s.ByHand(machine, http.MethodPut, machinePath, "", fields)
}

// Delete has the Operator delete a machine.
func (s *Server) Delete(machine string) error {
	return s.ByHand(machine, http.MethodDelete, machinePath, "", nil)
}
